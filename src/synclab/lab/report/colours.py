"""Each algorithm's colour, which it keeps in all plots."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#8C564B", "#6A3D9A", "#999933", "#555555", "#B2182B", "#1B2A80", "#66C61E", "#005A46"),
)
_FIXED = ("auto", "single", "ddp", "torch_powersgd", "torch_post_local", "diloco_published", "sparse_loco")
_LIGHTEST = 0.5
_DARKEST = -0.45


def colours_of(entrants: Iterable[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """Each label's algorithm's hue, and its own shade of it. An algorithm's labels go from light to dark."""
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for name, label in entrants:
        labels[name][label] = None
    hues = _hues(sorted(labels))
    varied = {name: [label for label in own if label != name] for name, own in labels.items()}
    return {name: (hue, hue) for name, hue in hues.items()} | {
        label: (hues[name], _shade(hues[name], index, len(own), beside_plain=name in labels[name]))
        for name, own in varied.items()
        for index, label in enumerate(own)
    }


def _hues(names: list[str]) -> dict[str, str]:
    """A hue follows from the name, and so holds across studies, unless two of one study ask for the same."""
    hues = {name: PALETTE[_FIXED.index(name)] for name in names if name in _FIXED}
    spare = PALETTE[len(_FIXED) :]
    for name in (name for name in names if name not in _FIXED):
        first = zlib.crc32(name.encode()) % len(spare)
        wanted = (*spare[first:], *spare[:first], *reversed(PALETTE[: len(_FIXED)]))
        hues[name] = next((hue for hue in wanted if hue not in hues.values()), wanted[0])
    return hues


def _shade(hue: str, index: int, count: int, *, beside_plain: bool) -> str:
    """Beside the algorithm as its file has it, no shade is the hue itself."""
    if count == 1 and not beside_plain:
        return hue
    light = _LIGHTEST + (_DARKEST - _LIGHTEST) * index / (max(count + count % 2 * beside_plain, 2) - 1)
    parts = (part + light * (255 - part if light > 0 else part) for part in bytes.fromhex(hue[1:]))
    return f"#{bytes(map(round, parts)).hex().upper()}"
