"""The Lightning integration: makes any algorithm a strategy of either Lightning package."""
