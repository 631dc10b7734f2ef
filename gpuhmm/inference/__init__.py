"""Paths and likelihoods under stored draws."""
