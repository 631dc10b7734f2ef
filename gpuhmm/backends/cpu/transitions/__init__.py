"""Counting transitions, and drawing the rows, their concentrations and K."""
