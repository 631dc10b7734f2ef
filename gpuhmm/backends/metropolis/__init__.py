"""Updates of parameters that aren't conjugate. They serve any density, and both backends compile them."""
