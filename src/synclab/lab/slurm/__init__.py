"""Runs that SLURM schedules."""
