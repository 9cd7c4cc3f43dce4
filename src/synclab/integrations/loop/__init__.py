"""The integration for a hand-written training loop: ``synclab.attach``.

The DDP and Hugging Face integrations reuse its parts that follow a loop through hooks.
"""
