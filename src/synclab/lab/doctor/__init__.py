"""``synclab doctor``: checks that machines can train together, measures them, and writes a cluster file."""
