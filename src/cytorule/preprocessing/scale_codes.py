"""The numbers by which compiled code, which cannot take objects, knows each kind of scale."""

LINEAR = 0
LOG = 1
ARCSINH = 2
