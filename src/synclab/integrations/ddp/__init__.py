"""The integration for an unchanged script that builds ``DistributedDataParallel``, under ``synclab.enable``.

``patches`` changes PyTorch, ``stand_in`` replaces the wrapper, and ``training`` follows the script.
"""
