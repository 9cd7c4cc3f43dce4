"""Reads the ``key=value`` words of a command line with Hydra's parser. All commands use it."""

import itertools
import re
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, Quote, QuotedString
from hydra.errors import HydraException

from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.spelling import STUDY_KEYS, normalise_keys
from synclab.lab.config.sweep import MAX_RUNS, Axes
from synclab.lab.errors import UsageError


def quoted(text: str) -> str:
    """The text as a quoted string in Hydra's grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def parse_override(word: str) -> Override:
    """Parse one word. The result's ``input_line`` is the word in a form that Hydra accepts.

    Hydra wants quotes around accents and brackets, and the shell has removed the user's. So a value that
    Hydra refuses is tried again in quotes.
    """
    forms = [word]
    key, _, text = word.partition("=")
    if re.match(r"[^\[{'\"]", text) and not key.startswith("~"):
        # Hydra's own settings cannot be swept, so a comma in one is part of the value.
        values = [text] if key.lstrip("+").startswith("hydra.") else text.split(",")
        forms.append(f"{key}={','.join(map(quoted, values))}")
    for form in forms:
        with suppress(HydraException, RecursionError):
            return OverridesParser.create().parse_overrides([form])[0]
    raise UsageError(f"{word!r} is not an override. Write key=value; quote unusual values.")


def override_axes(catalogue: Catalogue, overrides: list[str], *, only_ends: bool = False) -> Axes:
    """The values of each overridden key, as in ``seed=0,1``, ``seed=range(3)`` or ``algorithm=glob(*)``.

    With ``only_ends``, the first and last value stand for a range, list or interval that a sweeper searches.
    """
    axes: Axes = {}
    for word in overrides:
        override = parse_override(word)
        (key,) = normalise_keys({override.key_or_group: None})
        if key in STUDY_KEYS:
            raise UsageError(f"{key} belongs in a study file.")
        if override.is_interval_sweep() and not only_ends:
            raise UsageError(
                f"{word!r} has no end of values. List them, use range(), "
                "or search it with synclab train -m hydra/sweeper=optuna."
            )
        axes[key] = _values(catalogue, key, override)
        if not axes[key]:
            raise UsageError(f"{word!r} gives no values.")
        if only_ends and key not in GROUPS:
            del axes[key][1:-1]
    return axes


def _values(catalogue: Catalogue, key: str, override: Override) -> list[Any]:
    if override.is_delete():
        return [None]
    value = override.value()
    if isinstance(value, Glob):
        return value.filter(catalogue.names(key))
    if isinstance(value, IntervalSweep):
        return [value.start, value.end]
    if override.is_sweep_override():
        # One value over the limit is enough for the sweep to be refused.
        return list(itertools.islice(override.sweep_iterator(_unquoted), MAX_RUNS + 1))
    if key in (*GROUPS, "seed") and isinstance(value, list):
        return value
    return [value]


def _unquoted(value: Any) -> Any:
    """A choice of a sweep as plain data. Hydra leaves the strings of a sweep in their quotes."""
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value
