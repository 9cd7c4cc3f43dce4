"""The parts of partial averaging."""
