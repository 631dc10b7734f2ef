"""The scheduler and the run loop."""
