"""Gives each algorithm a colour that it keeps in all plots, with a shade for each of its settings."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#8C564B", "#6A3D9A", "#999933", "#555555", "#B2182B", "#1B2A80", "#66C61E", "#005A46"),
)
_FIXED = ("auto", "single", "ddp", "torch_powersgd", "torch_post_local", "diloco_published", "sparse_loco")
"""These algorithms have the first colours of the palette, in this order."""
_LIGHTEST = 0.5
_DARKEST = -0.45


def colours_of(entrants: Iterable[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """From pairs of an algorithm's name and a label, each label's hue and its shade of that hue.

    An algorithm's labels go from light to dark, in the order given. Its bare name has the hue itself.
    """
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for name, label in entrants:
        labels[name][label] = None
    hues = _hues(sorted(labels))
    colours = {name: (hue, hue) for name, hue in hues.items()}
    for name, own in labels.items():
        variants = [label for label in own if label != name]
        for index, label in enumerate(variants):
            colours[label] = (hues[name], _shade(hues[name], index, len(variants), beside_plain=name in own))
    return colours


def _hues(names: list[str]) -> dict[str, str]:
    """Each algorithm's hue. It follows from the name, and so holds across studies, unless it is taken."""
    hues = {name: PALETTE[_FIXED.index(name)] for name in names if name in _FIXED}
    spare = PALETTE[len(_FIXED) :]
    for name in names:
        if name in _FIXED:
            continue
        first = zlib.crc32(name.encode()) % len(spare)
        wanted = (*spare[first:], *spare[:first], *reversed(PALETTE[: len(_FIXED)]))
        hues[name] = next((hue for hue in wanted if hue not in hues.values()), wanted[0])
    return hues


def _shade(hue: str, index: int, count: int, *, beside_plain: bool) -> str:
    """Shade number ``index`` of ``count``. With ``beside_plain``, the hue itself is taken already."""
    if count == 1 and not beside_plain:
        return hue
    # An even number of steps leaves out the middle one, which would look like the plain hue.
    steps = count + count % 2 if beside_plain else count
    light = _LIGHTEST + (_DARKEST - _LIGHTEST) * index / (max(steps, 2) - 1)
    # Towards white if ``light`` is positive, and towards black if it is negative.
    parts = (part + light * (255 - part if light > 0 else part) for part in bytes.fromhex(hue[1:]))
    return f"#{bytes(map(round, parts)).hex().upper()}"
