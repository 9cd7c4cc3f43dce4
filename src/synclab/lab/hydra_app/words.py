"""Between our overrides and Hydra's, which must spell keys exactly, quote odd text and mark new keys."""

import itertools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.overrides import override_axes, parsed
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.spelling import STUDY_KEYS
from synclab.lab.config.sweep import Axes, slowness_beside
from synclab.lab.errors import UsageError
from synclab.lab.hydra_app.source import file_of

# Hydra's last key varies fastest. In this order, a sweep that is cut short has whole races.
_SLOWEST = ("seed", *GROUPS)


def is_setting(word: str) -> bool:
    """Not one of Hydra's own, nor a choice from a group of the user's, such as ``+experiment=long``."""
    key = word.partition("=")[0].lstrip("+~")
    if key.lower() in (*RunSpec.model_fields, *STUDY_KEYS) or not key:
        return True
    return not (re.match(r"hydra\b|.*[/@]", key) or os.path.isdir(Path("conf", key)))  # noqa: PTH112


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def for_hydra(catalogue: Catalogue, words: list[str], *, to_show: bool = False) -> list[str]:
    """``to_show`` spells out what else a setting changes, so that Hydra shows what a job would train."""
    written: dict[str, list[str]] = {}
    for word in filter(is_setting, words):
        ((key, values),) = override_axes(catalogue, [word], only_ends=True).items()
        override = parsed(word)
        text = word.partition("=")[2]
        if key in GROUPS:
            written[key] = [f"{key}={','.join(_option(catalogue.name(key, name)) for name in values)}"]
            continue
        if override is None:
            text = ",".join(map(quoted, text.split(",")))
        elif override.is_delete():
            text = "null"
        elif key == "seed" and isinstance(override.value(), list):
            text = text.strip()[1:-1]
        written[key] = [f"{'++' * (key not in RunSpec.model_fields)}{key}={text}"]
        if to_show and isinstance(values[0], dict):
            written[key].insert(0, f"++{key}=null")
        if to_show and (slowness := slowness_beside(key)) is not None:
            written[key].append(f"++{slowness}=null")
    keys = dict.fromkeys([*(key for key in _SLOWEST if key in written), *written])
    others = map(_with_quotes, itertools.filterfalse(is_setting, words))
    return [*others, *(word for key in keys for word in written[key])]


def _with_quotes(word: str) -> str:
    """For a path with accents or brackets, from which the shell has taken them."""
    key, _, text = word.partition("=")
    return f"{key}={quoted(text)}" if re.match(r"[^\[{'\"]", text) and parsed(word) is None else word


def _option(name: str) -> str:
    plain = re.fullmatch(r"[a-z]\w*", name, re.ASCII) and name not in ("null", "true", "false", "inf", "nan")
    return name if plain else quoted(quote(name, safe=""))


def is_swept(word: str) -> bool:
    override = parsed(word)
    return override is not None and override.is_sweep_override()


def without_sweeps(words: list[str]) -> list[list[str]]:
    """Lines that Hydra can compose: one for each combination of the choices from the user's own groups."""
    choices = []
    for word in words:
        if (override := parsed(word)) is None:
            raise UsageError(f"{word!r} is not an override. Write key=value; quote unusual values.")
        key = override.get_key_element()
        if not override.is_sweep_override():
            choices.append([word])
        elif key in GROUPS or not is_setting(word):
            if override.is_hydra_override() or not override.is_choice_sweep():
                raise UsageError(f"{word!r} cannot be swept so. List a group's files; give Hydra one value.")
            values = [f"{key}={value}" for value in override.sweep_string_iterator()]
            choices.append(values[:1] if key in GROUPS else values)
    return [list(line) for line in itertools.product(*choices)]


def from_files(config: DictConfig, hydra: DictConfig, overridden: Axes) -> Axes:
    """The groups that Hydra chose, and what other files, such as an experiment's, changed in them."""
    options = {group: hydra.runtime.choices[group] for group in GROUPS}
    for group in (group for group in GROUPS if not isinstance(options[group], str)):
        raise UsageError(f"A run needs one {group}. Name it, as {group}=NAME.")
    files = flatten(
        {"seed": 0, "timing": "auto"} | {group: file_of(group, options[group]) for group in GROUPS}
    )
    settings: Any = OmegaConf.to_container(config)
    settings.pop("hydra", None)
    return {group: [unquote(option)] for group, option in options.items()} | {
        key: [value]
        for key, value in flatten(settings).items()
        if (key not in files or repr(files[key]) != repr(value))
        and not any(f"{key}.".startswith(f"{other}.") for other in overridden if other not in GROUPS)
    }
