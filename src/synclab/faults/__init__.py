"""Heartbeats that find a lost rank, and stopping cleanly."""
