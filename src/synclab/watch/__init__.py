"""A thread on each rank that finds a lost rank, and lets all ranks agree on where to stop."""
