"""Running a whole job: where its pieces are sampled, and where their results and checkpoints are kept."""
