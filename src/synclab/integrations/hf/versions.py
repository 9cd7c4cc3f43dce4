"""The releases of transformers whose Trainer synclab supports."""

import warnings

import transformers

from synclab._versions import release_of

_FIRST = (5, 3)
_LAST = (5, 27)
_RANGE = "{}.{} to {}.{}".format(*_FIRST, *_LAST)


def too_old_reason() -> str | None:
    """Why the installed release is too old, or None."""
    if release_of(transformers.__version__) >= _FIRST:
        return None
    return f"synclab's Trainer needs transformers {_RANGE}, and this is {transformers.__version__}."


def warn_if_untested() -> None:
    if release_of(transformers.__version__) > _LAST:
        warnings.warn(
            f"synclab is tested with transformers {_RANGE}, and this is {transformers.__version__}. "
            "It relies on internals: if it fails, install one of those.",
            stacklevel=3,
        )
