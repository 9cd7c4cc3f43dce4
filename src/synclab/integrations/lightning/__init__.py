"""Makes any algorithm a strategy of either Lightning package."""
