"""Translates between a user's command line and Hydra's.

A user may write keys in any letter case, name a group's file loosely, and add a key without ``+``. Hydra
takes none of that. A *setting* is an override of the run itself, as against one of Hydra's own.
"""

import itertools
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from omegaconf import DictConfig, OmegaConf

from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.compose import group_file, slowness_beside
from synclab.lab.config.overrides import override_axes, parse_override, quoted
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.spelling import STUDY_KEYS
from synclab.lab.config.sweep import Axes
from synclab.lab.errors import UsageError

# Hydra's last key varies fastest. With these keys first, a sweep that is cut short has whole races.
_OUTERMOST_KEYS = ("seed", *GROUPS)
_GRAMMAR_KEYWORDS = ("null", "true", "false", "inf", "nan")


def is_setting(word: str) -> bool:
    """Whether a word sets a key of the run. ``hydra/launcher=joblib`` and ``+experiment=long`` do not."""
    key = word.partition("=")[0].lstrip("+~")
    if key.lower() in (*RunSpec.model_fields, *STUDY_KEYS) or not key:
        return True
    # Path.is_dir would raise for a name that is too long.
    return not (re.match(r"hydra\b|.*[/@]", key) or os.path.isdir(Path("conf", key)))  # noqa: PTH112


def for_hydra(catalogue: Catalogue, words: list[str], *, to_show: bool = False) -> list[str]:
    """The user's words as overrides that Hydra accepts.

    With ``to_show``, the side effects of settings are spelt out, so that ``--cfg`` shows what would train.
    """
    others = []
    by_key: dict[str, list[str]] = {}
    for word in words:
        if not is_setting(word):
            others.append(str(parse_override(word).input_line))
            continue
        ((key, values),) = override_axes(catalogue, [word], only_ends=True).items()
        if key in GROUPS:
            options = [_option(catalogue.name(key, name)) for name in values]
            by_key[key] = [f"{key}={','.join(options)}"]
            continue
        prefix = "" if key in RunSpec.model_fields else "++"
        by_key[key] = [f"{prefix}{key}={_value_text(key, word)}"]
        if to_show and isinstance(values[0], dict):
            # A mapping replaces the file's, which Hydra would merge it into.
            by_key[key].insert(0, f"++{key}=null")
        if to_show and (slowness := slowness_beside(key)) is not None:
            by_key[key].append(f"++{slowness}=null")
    outermost = [word for key in _OUTERMOST_KEYS for word in by_key.pop(key, [])]
    return [*others, *outermost, *itertools.chain(*by_key.values())]


def _value_text(key: str, word: str) -> str:
    """What follows the equals sign in Hydra's form of a setting."""
    override = parse_override(word)
    if override.is_delete():
        return "null"
    text = str(override.input_line).partition("=")[2]
    if key == "seed" and isinstance(override.value(), list):
        # seed=[0,1] is a sweep.
        return text.strip()[1:-1]
    return text


def _option(name: str) -> str:
    """A file's name as an option of its group: percent-encoded and quoted, unless it is a plain word."""
    if re.fullmatch(r"[a-z]\w*", name, re.ASCII) and name not in _GRAMMAR_KEYWORDS:
        return name
    return quoted(quote(name, safe=""))


def without_sweeps(words: list[str]) -> list[list[str]]:
    """Command lines that Hydra can compose: one for each combination of choices from the user's own groups.

    Swept settings are left out, and a swept task, cluster or algorithm is reduced to its first file.
    """
    choices = []
    for word in words:
        override = parse_override(word)
        key = override.get_key_element()
        if not override.is_sweep_override():
            choices.append([word])
        elif key in GROUPS or not is_setting(word):
            if override.is_hydra_override() or not override.is_choice_sweep():
                raise UsageError(f"{word!r} cannot be swept so. List a group's files; give Hydra one value.")
            options = [f"{key}={value}" for value in override.sweep_string_iterator()]
            choices.append(options[:1] if key in GROUPS else options)
    return [list(line) for line in itertools.product(*choices)]


def from_files(catalogue: Catalogue, config: DictConfig, hydra: DictConfig, overridden: Axes) -> Axes:
    """The group files that Hydra chose for ``config``, and the keys that an experiment's file changed.

    Keys at or under those in ``overridden`` are left out, since the command line decides them.
    """
    axes: Axes = {}
    unchanged: dict[str, Any] = {"seed": 0, "timing": "auto"}
    for group in GROUPS:
        option = hydra.runtime.choices[group]
        if not isinstance(option, str):
            raise UsageError(f"A run needs one {group}. Name it, as {group}=NAME.")
        axes[group] = [unquote(option)]
        unchanged |= flatten({group: group_file(catalogue, group, unquote(option))})
    settings: Any = OmegaConf.to_container(config)
    settings.pop("hydra", None)
    prefixes = tuple(f"{key}." for key in overridden if key not in GROUPS)
    for key, value in flatten(settings).items():
        # Compared as text, so that 1, 1.0 and True differ.
        is_changed = key not in unchanged or repr(unchanged[key]) != repr(value)
        if is_changed and not f"{key}.".startswith(prefixes):
            axes[key] = [value]
    return axes
