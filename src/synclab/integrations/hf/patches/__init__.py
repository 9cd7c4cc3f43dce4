"""Every change to the Trainer's behaviour, and every use of its private names.

tests/integrations/test_hf.py fails when a name changes.
"""
