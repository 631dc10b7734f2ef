"""Scalar mathematics that is written once, in Python, and compiled for both backends."""
