"""Counting moves, and drawing the rows, their concentrations and K."""
