"""Where a gate lies: the axes that it is drawn on, their scales, and its region."""
