"""Relabelling, moving and recording chains."""
