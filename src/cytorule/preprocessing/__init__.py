"""The saved steps from raw events to the numbers that a model sees."""
