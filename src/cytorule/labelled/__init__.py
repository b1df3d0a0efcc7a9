"""Events with a class and a sample each, from pure tubes, labels or gates."""
