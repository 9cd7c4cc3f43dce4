"""Names for the values of a user's program whose types synclab cannot know."""

from typing import Any, TypeAlias

Batch: TypeAlias = Any
"""Whatever the user's loader yields."""
Loader: TypeAlias = Any
"""A ``DataLoader``, a framework's wrapper around one, or any other iterable of batches."""
ModelOutput: TypeAlias = Any
"""Whatever a forward pass or a training step returns: often a loss, alone or with extras."""
Scheduler: TypeAlias = Any
"""A learning-rate scheduler: any object with ``step``, ``state_dict`` and ``load_state_dict``."""
