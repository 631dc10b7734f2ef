"""What runs for a family that is given by its density alone, and so has no conjugate updates."""
