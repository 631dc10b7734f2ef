"""Drawing paths, and the slices and cuts that they are drawn under."""
