"""The strategies, bound to ``lightning.pytorch``."""

from typing import Any

from lightning.pytorch import strategies

from synclab.integrations.lightning.named import bind

globals().update(bind(strategies, __name__))


def __getattr__(name: str) -> Any:
    """Tells type checkers that there are more names than they see."""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
