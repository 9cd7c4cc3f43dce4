"""Workers meet at every step."""
