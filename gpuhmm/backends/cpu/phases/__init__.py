"""Paths through the larger chain, and the durations of visits."""
