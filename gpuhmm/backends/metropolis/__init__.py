"""The updates and moves of parameters that aren't conjugate. They need no density, and both backends compile them."""
