"""Reads one settings file, however it was saved. Raises a ValueError for what is unclear or too large."""

import io
import math
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml
from omegaconf import OmegaConf

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 50_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "latin_1"]


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Latin-1."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB. Keep data in a file of its own.")
    # Any bytes are valid Latin-1, so with no threshold of plausibility there is always a match.
    text = str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf).best())
    # Text that was copied from a web page has spaces that do not break.
    return text.replace("\N{NO-BREAK SPACE}", " ")


def parse(text: str) -> dict[str, Any]:
    """The mapping that a YAML text holds. Interpolations stay unresolved."""
    try:
        _check_size(text)
        root = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode) or not root.value:
            raise ValueError("it must hold lines of the form 'key: value'.")
        _check_keys(root)
        content = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)), resolve=False)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        tabs = " Indent with spaces, not tabs." if repr("\t") in str(error.problem) else ""
        raise ValueError(f"{line}{', '.join(filter(None, (error.context, error.problem)))}.{tabs}") from None
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, AssertionError) as error:
        # PyYAML's constructors fail in their own ways on a value that does not fit its tag.
        raise ValueError(f"it is not valid YAML ({error}).") from None
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def _check_size(text: str) -> None:
    """Refuse a text that is nested too deeply, or has too many values once its aliases are written out.

    This reads the parser's events, since building the values is what would exhaust the stack or the memory.
    """
    values = 0
    deepest = 0
    # The number of values and the depth that an alias of each anchor stands for.
    anchors: dict[str | None, tuple[int, int]] = {}
    # For each open list or mapping: its anchor, and the two counts from before it began.
    unclosed: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            # An alias inside its own anchor would never end.
            anchors[event.anchor] = MAX_VALUES, 0
            unclosed.append((event.anchor, values, deepest))
            values = values + 1
            deepest = len(unclosed)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, deepest_before = unclosed.pop()
            anchors[anchor] = values - values_before, deepest - len(unclosed)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.NodeEvent):
            size, depth = anchors.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
            values = values + size
            deepest = max(deepest, len(unclosed) + depth)
        if deepest > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep.")
        if values > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values, with its aliases written out.")


def _check_keys(node: yaml.Node) -> None:
    """Refuse a key that stands twice in one mapping."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = str(key.value)
            line = key.start_mark.line + 1
            if name in lines:
                raise ValueError(
                    f"duplicate key {name}. Keep the one in line {lines[name]} or in line {line}."
                )
            lines[name] = line
            _check_keys(value)
