"""Predicts what each way of synchronising costs, and chooses one."""
