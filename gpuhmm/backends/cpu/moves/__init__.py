"""Splitting and merging states."""
