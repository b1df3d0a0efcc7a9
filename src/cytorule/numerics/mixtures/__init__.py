"""A new sample as a mixture of the training classes: their shares, the least that can be seen, and their moves."""
