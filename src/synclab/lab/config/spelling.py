"""Puts synclab's own keys in lower case. The arguments of a user's classes keep theirs."""

from typing import Any, get_args

from pydantic import BaseModel

from synclab.lab.config.spec import RunSpec

STUDY_KEYS = ("parts", "study", "paper", "tune")
_OUTSIDE_THE_SCHEMA = ("defaults", "format", "trials", *STUDY_KEYS)
Section = type[BaseModel] | None


def respelled(settings: dict[str, Any], under: str | None = None) -> dict[str, Any]:
    """The settings with their keys, nested or dotted, spelt as in the schema.

    The keys are those of a whole run, or else those of the group ``under``.
    """
    result: dict[str, Any] = _respelled(settings, RunSpec if under is None else _follow(RunSpec, under)[1])
    return result


def _respelled(value: Any, section: Section) -> Any:
    if isinstance(value, list):
        return [_respelled(item, section) for item in value]
    if section is None or not isinstance(value, dict):
        return value
    result = {}
    written = dict[str, str]()
    for key, item in value.items():
        name, inner = _follow(section, str(key))
        if name in written:
            raise ValueError(f"duplicate key {name}. Keep {written[name]!r} or {key!r}.")
        result[name] = _respelled(item, section if name in ("parts", "tune") else inner)
        written[name] = key
    return result


def _follow(section: Section, key: str) -> tuple[str, Section]:
    """The key as the schema spells it, and the section that it leads to."""
    if key.lower() in _OUTSIDE_THE_SCHEMA:
        return key.lower(), None
    words = []
    for word in key.split("."):
        name = word.lower().replace("-", "_")
        field = None if section is None else section.model_fields.get(name)
        words.append(word if field is None else name)
        section = None if field is None else _section_in(field.annotation)
    return ".".join(words), section


def _section_in(annotation: object) -> Section:
    """The pydantic model inside a field's type, as in ``list[Site] | None``, or None."""
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_section_in, get_args(annotation))), None)
