"""Workers never meet: each talks to the interaction node."""
