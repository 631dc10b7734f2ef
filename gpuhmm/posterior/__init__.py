"""A fit's stored draws, read back with their labels matched. Nothing here samples a model."""
