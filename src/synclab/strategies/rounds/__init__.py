"""Workers meet every H steps, or once."""
