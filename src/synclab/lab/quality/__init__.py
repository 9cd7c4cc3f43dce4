"""The time to DDP's quality: whole trainings, and the search for the shortest that is good enough."""
