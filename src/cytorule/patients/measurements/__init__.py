"""From a cohort's files to a row of features per sample."""
