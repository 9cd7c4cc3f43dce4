"""Composes one run: three group files, the settings that replace their values, and the interpolations.

Every command gets its runs from ``compose_run``. Hydra has merged each file with its ``defaults`` list, once
for all runs. The settings go through ``OmegaConf.update``, as Hydra's overrides do. A whole composition by
Hydra for each run would make a large study take minutes to plan.
"""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError


def group_file(catalogue: Catalogue, group: str, name: object) -> dict[str, Any]:
    """A group's file with its name added."""
    content = catalogue.load(group, name)
    content["name"] = catalogue.name(group, name).replace("${", r"\${")
    return content


def slowness_beside(key: str) -> str | None:
    """The key of a link's slowness, if ``key`` is that of its bandwidth. Otherwise None."""
    match = re.fullmatch(r"(cluster\.network(?:\.sites\.\d+)?)\.bandwidth", key)
    return f"{match[1]}.slowness" if match else None


def compose_run(catalogue: Catalogue, names: dict[str, Any], settings: dict[str, Any]) -> RunSpec:
    """The validated run, from a file's name for each group and from ``settings`` under dotted keys."""
    groups = {group: group_file(catalogue, group, name) for group, name in names.items()}
    try:
        config = OmegaConf.create(groups)
        for key, value in settings.items():
            OmegaConf.update(config, key, value, merge=False, force_add=True)
            if (slowness := slowness_beside(key)) is not None:
                # Bandwidth and slowness say the same thing, so the later one holds.
                OmegaConf.update(config, slowness, None, force_add=True)
        resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (OmegaConfBaseException, ValueError, TypeError, LookupError, RecursionError) as error:
        raise UsageError(f"The settings do not fit together: {' '.join(str(error).split())}") from None
    origins = {group: catalogue.file_name(group, name) for group, name in names.items()}
    for group in origins.keys() & {key.split(".")[0] for key in settings}:
        origins[group] += ", with overrides"
    spec = RunSpec.checked(resolved, origins)
    _check_vocabulary(spec)
    return spec


def _check_vocabulary(spec: RunSpec) -> None:
    of_model = spec.task.model.get("vocabulary_size")
    of_data = spec.task.data.get("vocabulary_size")
    if None not in (of_model, of_data) and of_model != of_data:
        raise UsageError(
            f"task.model.vocabulary_size is {of_model!r}, but task.data.vocabulary_size is {of_data!r}. "
            "Make them equal; in the shipped tasks, the model's follows the data's."
        )


def register_resolvers() -> None:
    """Register ``${sha256:PATH}`` with OmegaConf. Call it for each sweep, which then hashes a file once."""
    _sha256.cache_clear()
    OmegaConf.register_new_resolver("sha256", _sha256, replace=True)


@cache
def _sha256(path: object) -> str | None:
    """SHA-256 of a file, or None if it cannot be read. The data module that needs the file reports that."""
    try:
        with Path(str(path)).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError, RuntimeError):
        return None
