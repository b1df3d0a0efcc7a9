"""Integer look-up tables for home-built sorters. docs/reference/lookup-tables.md defines the format.

A table decides an event in four steps, whose words these files share:

code       A stored value as a whole number.
axis       A compensated channel: one code, or a row of the table's matrix times all the codes.
slot       A short run of an axis's values that share one entry of the table.
condition  A sum of entries, one for each of its terms, that must exceed a threshold.
"""
