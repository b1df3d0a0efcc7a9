"""Files and frames in and out: FCS, tables, AnnData, sample sheets and results."""
