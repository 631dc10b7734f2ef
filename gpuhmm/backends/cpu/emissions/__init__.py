"""Gathering statistics, and drawing the states' parameters."""
