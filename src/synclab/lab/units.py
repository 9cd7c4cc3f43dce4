"""Parses and formats bandwidths, durations, sizes and packet losses, and offers them as pydantic types."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

from synclab._checks import unknown

_QUANTITY = re.compile(r"((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?) ?([^0-9.,]*)")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30}
_PREFIXES |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9, "gig": 1e9, "tera": 1e12}
_A_SECOND = r"(?: ?/ ?s(?:ec(?:ond)?)?|ps| per second)"
_RATE = re.compile(
    rf"({'|'.join(_PREFIXES)})(?:(bits?|bytes?){_A_SECOND}?|(b){_A_SECOND}|be|(?<=gig)e)",
    re.IGNORECASE | re.ASCII,
)
# Written in one letter case throughout, these no longer tell bits from bytes. "mbps" always means bits.
_BITS_OR_BYTES = re.compile(r"(?i:[kmgt]?b?)|[kmgt]b/s(ec)?|[KMGT]B(PS|/S|/SEC)")
_SIZE = re.compile(rf"((?i:{'|'.join(_PREFIXES)}))(?:B|(?i:bytes?))", re.ASCII)
_SECONDS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns",
        1e-6: "us µs μs usec microsecond microseconds",
        1e-3: "ms msec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hour hours",
    }.items()
    for name in names.split()
}
_LARGEST = 1e18
# Whoever writes 1e-3 means seconds. Above this, as with 0.05, milliseconds are as likely.
_LARGEST_BARE_SECONDS = 0.01
# Whoever writes 0.01 means 1%. Above this, as with 0.5, a percentage is as likely.
_LARGEST_BARE_LOSS = 0.05
_LARGEST_LOSS = 0.5


def _split(text: object, example: str) -> tuple[float, str]:
    """A quantity's number and its unit, which may be empty."""
    match = _QUANTITY.fullmatch(" ".join(str(text).split()))
    if match is None or float(match[1]) > _LARGEST:
        raise ValueError(f"{text!r} is not a number of 0 or more with a unit. Write it like {example!r}.")
    return float(match[1]), match[2]


def parse_bandwidth(text: object) -> float:
    """Bits a second, from text such as ``1Gbps``, ``125 MB/s`` or ``10GbE``."""
    number, unit = _split(text, "100 Mbit/s")
    if _BITS_OR_BYTES.fullmatch(unit):
        prefix = unit[:1].upper().strip("B") or "M"
        raise ValueError(
            f"{text!r} is ambiguous. Write '{number:g} {prefix}bit/s' for bits, "
            f"or '{number:g} {prefix}B/s' for bytes."
        )
    match = _RATE.fullmatch(unit)
    if match is None:
        raise ValueError(unknown("unit", unit, ["kbit/s", "Mbit/s", "Gbit/s", "MB/s", "GB/s", "GbE"]))
    if number < 1 / _LARGEST:
        raise ValueError("A bandwidth must be above 0.")
    in_bytes = match[3] == "B" or (match[2] or "").lower().startswith("byte")
    return _tidy(number * _PREFIXES[match[1].lower()] * (8 if in_bytes else 1))


def parse_duration(text: object) -> float:
    """Seconds, from text such as ``0.5ms`` or ``2 minutes``."""
    number, unit = _split(text, "0.5 ms")
    if not unit and number > _LARGEST_BARE_SECONDS:
        raise ValueError(f"{text!r} has no unit. Write '{number:g} ms' or '{number:g} s'.")
    if unit and unit.lower() not in _SECONDS:
        raise ValueError(unknown("unit", unit, ["us", "ms", "s", "min"]))
    return _tidy(number * _SECONDS[unit.lower() or "s"])


def parse_size(text: object) -> int:
    """Bytes, from text such as ``16 kB`` or ``64KiB``."""
    number, unit = _split(text, "16 kB")
    if not unit:
        raise ValueError(f"{text!r} has no unit. Write '{number:g} B' or '{number:g} kB'.")
    match = _SIZE.fullmatch(unit)
    if match is None:
        raise ValueError(unknown("unit", unit, ["B", "kB", "KiB", "MB"]))
    return round(number * _PREFIXES[match[1].lower()])


def parse_loss(text: object) -> float:
    """The share of packets that a link loses, from text such as ``1%``."""
    number, unit = _split(text, "1%")
    if not unit and number > _LARGEST_BARE_LOSS:
        raise ValueError(f"{text!r} has no unit. Write a percentage, such as '{number:g}%'.")
    if unit and unit.lower() not in ("%", "percent"):
        raise ValueError(unknown("unit", unit, ["%"]))
    loss = _tidy(number / 100 if unit else number)
    if loss > _LARGEST_LOSS:
        raise ValueError(f"TCP cannot work at a loss of {text}. Give {_LARGEST_LOSS:.0%} at most.")
    return loss


def _tidy(value: float) -> float:
    """Round to 12 digits, so that two spellings of a quantity give one float and one name for the run."""
    return float(f"{value:.12g}")


def format_bandwidth(bits: float) -> str:
    return f"{bits / 1e9:.12g} Gbit/s" if bits >= 1e9 else f"{bits / 1e6:.12g} Mbit/s"


def format_duration(seconds: float) -> str:
    return f"{seconds * 1e3:.12g} ms"


def format_loss(share: float) -> str:
    return f"{share * 100:.12g}%"


def format_bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"


Bandwidth = Annotated[float, BeforeValidator(parse_bandwidth), PlainSerializer(format_bandwidth)]
Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Loss = Annotated[float, BeforeValidator(parse_loss), PlainSerializer(format_loss)]
Size = Annotated[int, BeforeValidator(parse_size), PlainSerializer(lambda count: f"{count} B")]
