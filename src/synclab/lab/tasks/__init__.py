"""Data sets and the LightningModules that train on them."""
