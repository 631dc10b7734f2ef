"""Filtering and smoothing under stored draws. Both backends compile this code."""
