"""What is measured and on whom: samples, channels, cohorts and the roles of columns."""
