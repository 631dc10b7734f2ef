"""What runs the sampler: fitting, updating, and scoring with refits."""
