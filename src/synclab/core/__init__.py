"""What all algorithms and integrations share: the synchroniser, the replica and checkpoints.

Start reading at ``synchroniser`` and ``algorithm``. Nothing here imports a training framework.
"""
