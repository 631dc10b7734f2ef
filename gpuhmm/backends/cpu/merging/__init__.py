"""Merging the states of stored draws into regimes."""
