"""A classifier away from the site where it was trained: noticing a shift, and correcting it."""
