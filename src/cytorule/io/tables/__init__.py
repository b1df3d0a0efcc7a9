"""CSV files, workbooks, Parquet files and frames."""
