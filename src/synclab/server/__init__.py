"""The interaction node, which runs in threads beside rank 0, and each worker's link to it."""
