"""Default fits against known regimes, in real and misspecified series."""
