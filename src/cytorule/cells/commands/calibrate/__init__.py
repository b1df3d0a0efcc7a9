"""`cells calibrate`: a model for today, from an unlabelled sample, control tubes, or both."""
