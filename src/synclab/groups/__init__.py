"""Replica groups: who takes part, and how their messages travel. Only these know that nodes come and go."""
