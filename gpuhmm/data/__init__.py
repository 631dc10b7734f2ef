"""Tables and arrays in, one checked ragged dataset out."""
