"""The results of a fit, in memory and on disk."""
