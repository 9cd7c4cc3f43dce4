"""Clusters: their description, their emulation, and starting ranks on them."""
