"""Chains laid out on a backend, for the sampler and for drawing paths under stored draws."""
