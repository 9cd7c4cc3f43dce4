"""Training where each node's loader holds data that only that node has."""
