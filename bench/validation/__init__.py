"""Published experiments, run again. Each returns the tables of its part of docs/validation.md, and draws its figure."""
