"""FCS 2.0 to 3.2 in, FCS 3.1 out."""
