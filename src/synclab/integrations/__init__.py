"""All that knows a training framework."""
