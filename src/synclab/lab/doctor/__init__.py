"""``synclab doctor``."""
