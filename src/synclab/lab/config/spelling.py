"""Normalises synclab's own config keys to lower case with underscores. A user's class keeps its arguments."""

from typing import Any, get_args

from pydantic import BaseModel

from synclab.lab.config.spec import RunSpec

STUDY_KEYS = ("parts", "study", "paper", "tune")
"""The keys that a study file has beside those of a run."""
# The keys that are not fields of ``RunSpec``: Hydra's, the file's version, one of ``tune``, and a study's.
_OUTSIDE_THE_SCHEMA = ("defaults", "format", "trials", *STUDY_KEYS)
Section = type[BaseModel] | None
"""The schema of a part of the config, or None where any key may stand."""


def normalise_keys(settings: dict[str, Any], under: str | None = None) -> dict[str, Any]:
    """The settings with their keys, nested or dotted, spelt as in the schema.

    The keys are those of a whole run, or else those of the Hydra config group ``under``, such as ``task``.
    """
    section: Section = RunSpec
    if under is not None:
        _, section = _resolve_key(RunSpec, under)
    result: dict[str, Any] = _normalised(settings, section)
    return result


def _normalised(value: Any, section: Section, *, is_tune: bool = False) -> Any:
    if isinstance(value, list):
        return [_normalised(item, section) for item in value]
    if section is None or not isinstance(value, dict):
        return value
    result = {}
    original_keys = dict[str, str]()
    for key, item in value.items():
        name, inner = _resolve_key(section, str(key))
        if name in original_keys:
            raise ValueError(f"duplicate key {name}. Keep {original_keys[name]!r} or {key!r}.")
        # A study's parts, its tuning grid, and one algorithm's grid inside that hold a run's keys again.
        if name in ("parts", "tune") or (is_tune and isinstance(item, dict)):
            inner = section
        result[name] = _normalised(item, inner, is_tune=name == "tune")
        original_keys[name] = key
    return result


def _resolve_key(section: Section, key: str) -> tuple[str, Section]:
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
    for argument in get_args(annotation):
        if section := _section_in(argument):
            return section
    return None
