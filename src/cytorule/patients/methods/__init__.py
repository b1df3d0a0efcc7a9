"""Everything that is learnt from labels. Validation reaches it only through `training.Trainer`."""
