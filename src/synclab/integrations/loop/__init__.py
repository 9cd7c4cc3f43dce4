"""``synclab.attach``: any training loop."""
