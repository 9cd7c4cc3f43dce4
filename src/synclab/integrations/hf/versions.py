"""The releases of transformers whose Trainer synclab can change."""

import re
import warnings

import transformers

_FIRST, _LAST = (5, 3), (5, 27)
_RANGE = "{}.{} to {}.{}".format(*_FIRST, *_LAST)


def too_old() -> str | None:
    """Why this release's Trainer cannot serve, or None."""
    if _installed() >= _FIRST:
        return None
    return f"synclab's Trainer needs transformers {_RANGE}, and this is {transformers.__version__}."


def warn_if_untested() -> None:
    if _installed() > _LAST:
        warnings.warn(
            f"synclab is tested with transformers {_RANGE}, and this is {transformers.__version__}. "
            "It relies on internals: if it fails, install one of those.",
            stacklevel=3,
        )


def _installed() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", transformers.__version__)[:2]))
