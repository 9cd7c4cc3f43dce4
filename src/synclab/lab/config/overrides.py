"""From overrides on the command line to the values that they sweep."""

import itertools
import re
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    QuotedString,
    RangeSweep,
)
from hydra.errors import HydraException

from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.spelling import STUDY_KEYS, respelled
from synclab.lab.config.sweep import MAX_RUNS, Axes
from synclab.lab.errors import UsageError

# Hydra's grammar has no room for accents or brackets outside quotes, which the shell has taken away.
_PLAIN_TEXT = re.compile(r"\+*([\w.]+)=([^\[{'\"].*)")


def parsed(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except (HydraException, RecursionError):
        return None


def override_axes(catalogue: Catalogue, overrides: list[str], *, only_ends: bool = False) -> Axes:
    """Hydra's override grammar, sweeps included: ``seed=0,1``, ``seed=range(3)``, ``algorithm=glob(*)``.

    With ``only_ends``, two values stand for a range, a list or an interval that a sweeper will search.
    """
    axes: Axes = {}
    for text in overrides:
        if (override := parsed(text)) is None:
            if (plain := _PLAIN_TEXT.fullmatch(text)) is None:
                raise UsageError(f"{text!r} is not an override. Write key=value; quote unusual values.")
            axes |= respelled({plain[1]: plain[2].split(",")})
            continue
        (key,) = respelled({override.key_or_group: None})
        value = override.value()
        if override.is_delete():
            axes[key] = [None]
        elif isinstance(value, Glob):
            axes[key] = value.filter(catalogue.names(key))
        elif isinstance(value, RangeSweep):
            axes[key] = list(itertools.islice(value.range(), MAX_RUNS + 1))
        elif isinstance(value, ChoiceSweep):
            axes[key] = _plain(value.list)
        elif isinstance(value, IntervalSweep):
            if not only_ends:
                raise UsageError(
                    f"{text!r} has no end of values. List them, use range(), "
                    "or search it with synclab train -m hydra/sweeper=optuna."
                )
            axes[key] = [value.start, value.end]
        elif key in (*GROUPS, "seed") and isinstance(value, list):
            axes[key] = _plain(value)
        else:
            axes[key] = [_plain(value)]
        if not axes[key]:
            raise UsageError(f"{text!r} gives no values.")
        if only_ends and key not in GROUPS:
            del axes[key][1:-1]
    for key in axes.keys() & STUDY_KEYS:
        raise UsageError(f"{key} belongs in a study file.")
    return axes


def _plain(value: Any) -> Any:
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value
