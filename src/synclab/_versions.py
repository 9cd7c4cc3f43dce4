"""The releases of PyTorch that synclab is tested with. Any other may change a private name that it uses."""

import re
import warnings

import torch

_FIRST = (2, 11)
_LAST = (2, 16)


def release_of(version: str) -> tuple[int, ...]:
    """The major and the minor number of a package's version."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def untested_torch(version: str) -> str | None:
    """The warning for a version of PyTorch outside the tested range, or None for one inside."""
    if _FIRST <= release_of(version) <= _LAST:
        return None
    return (
        f"synclab is tested with torch {_FIRST[0]}.{_FIRST[1]} to {_LAST[0]}.{_LAST[1]}, and this is "
        f"{version}. It relies on PyTorch's internals: if it fails, install 'torch=={_LAST[0]}.{_LAST[1]}.*'."
    )


def warn_if_torch_is_untested() -> None:
    if text := untested_torch(torch.__version__):
        warnings.warn(text, stacklevel=2)
