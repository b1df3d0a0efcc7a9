"""Learning to gate from examples, and testing that on samples that were left out. Arrays in, arrays out."""
