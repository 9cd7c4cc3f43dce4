"""The integration for Hugging Face's Trainer: ``synclab.hf.Trainer``, and stock Trainers under ``enable``."""
