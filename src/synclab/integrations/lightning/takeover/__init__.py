"""Turns the DDP strategies of Trainers that are made after ``synclab.enable`` into synclab's."""
