"""How well a classifier will do on the next patient."""
