"""What `auto` does: choose a family for each series, from that series alone."""
