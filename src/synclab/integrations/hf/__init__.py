"""``synclab.hf.Trainer``."""
