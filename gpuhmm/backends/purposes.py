"""What a stream of random numbers is for. No two uses within a sweep share one."""

START, PATH, PHANTOM, REDO, ROWS, EMISSION, AUGMENT, SHARED, ALPHA, STICKINESS, GAMMA, K = range(12)
SLICE, STICK, SPLIT, TABLES, WEIGHTS, ATTEMPT, SIDES, SHARE, CUTS, METROPOLIS, HELD, PROPOSAL = range(12, 24)
TOTALS, WAITS, SLOPES, SWAP = range(24, 28)
