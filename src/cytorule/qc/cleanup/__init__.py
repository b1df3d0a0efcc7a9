"""Find what is no single cell in steady flow: debris, doublets and unstable stretches."""
