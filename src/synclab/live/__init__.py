"""The live view of a running job: a line now and then, metrics, and what ``synclab status`` shows."""
