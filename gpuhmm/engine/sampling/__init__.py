"""Sampling one piece of a job, from its first paths to its results."""
