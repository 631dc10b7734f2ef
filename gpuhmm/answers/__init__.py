"""What users ask of a fit: its regimes, their course over time, scores and forecasts."""
