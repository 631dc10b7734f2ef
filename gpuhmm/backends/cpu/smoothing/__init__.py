"""Filtering and smoothing under stored draws."""
