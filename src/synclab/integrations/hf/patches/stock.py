"""Puts replacements over the methods of one Trainer, and hands each the stock method that it replaces."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from synclab._upstream import shadowed

if TYPE_CHECKING:
    from transformers import Trainer

Stock = Callable[..., Any]
"""A method as the Trainer had it."""


class Replacements:
    """A class whose methods replace the Trainer's of the same name, and get those as a first argument."""

    REPLACES: ClassVar[tuple[str, ...]]
    """The names of those methods."""

    def put_over(self, trainer: Trainer) -> AbstractContextManager[None]:
        """A context in which the replacements sit on the instance, above a subclass's own methods."""
        methods = {name: partial(getattr(self, name), getattr(trainer, name)) for name in self.REPLACES}
        return shadowed(trainer, **methods)
