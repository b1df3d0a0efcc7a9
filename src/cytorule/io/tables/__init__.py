"""CSV files, workbooks, Parquet files and frames.

`csv_file` and `workbooks` turn a file into `rows`, `grid` finds the table among them, and `values` says what its
cells mean. `events` makes a Sample of any table, through `csv_events` and `parquet` for the formats that can be
too long to hold, and `writer` copies one with columns added.
"""
