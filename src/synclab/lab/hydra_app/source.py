"""What Hydra composes: the primary config, and the catalogue's files under the scheme ``synclab://``."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf

from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.sweep import DEFAULTS, group_file, register_resolvers
from synclab.lab.study import LOOSE_RUNS

SWEEPS = LOOSE_RUNS / "sweeps"
_PRIMARY = "synclab"
# Standard output is for results. Plugins tell of their trials and jobs, and Hydra itself adds nothing.
_LOGGING = {
    "handlers": {"console": {"class": "logging.StreamHandler", "stream": "ext://sys.stderr"}},
    "loggers": {"hydra_plugins": {"level": "INFO", "handlers": ["console"], "propagate": False}},
    "root": {},
}
_catalogues: list[Catalogue] = []


def file_of(group: str, option: str) -> dict[str, Any]:
    """An option is a file's name, percent-encoded since Hydra would read ``${`` in it."""
    if not _catalogues:
        _catalogues.append(Catalogue())
    # The catalogue has Hydra compose a file with its parents, which it does only while no other use is open.
    GlobalHydra.instance().clear()
    try:
        return group_file(_catalogues[0], group, unquote(option))
    finally:
        ConfigStore.instance().repo.pop(group, None)


class CatalogueSource(ConfigSource):
    """Hydra's own source would know neither other encodings nor a file that extends its namesake."""

    @staticmethod
    def scheme() -> str:
        return "synclab"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", *GROUPS)

    def is_config(self, config_path: str) -> bool:
        group, _, option = config_path.partition("/")
        return group in GROUPS and bool(option) and "/" not in option

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.create(file_of(*config_path.split("/")))
        return ConfigResult(self.provider, self.full_path(), config, header={"package": None})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path:
            return [] if results_filter == ObjectType.GROUP else Catalogue().names(config_path)
        return [] if results_filter == ObjectType.CONFIG else sorted(GROUPS)


def register(catalogue: Catalogue) -> None:
    """Launchers carry Hydra's registries to their jobs."""
    _catalogues[:] = [catalogue]
    setup_globals()
    register_resolvers()
    Plugins.instance().register(CatalogueSource)
    own = Path.cwd() / "conf"
    defaults = [{group: DEFAULTS[group][0]} for group in GROUPS]
    quiet = [{f"override hydra/{kind}_logging": "none"} for kind in ("hydra", "job")]
    settings = {
        "searchpath": ["synclab://", *[f"file://{own}".replace("${", r"\${")] * own.is_dir()],
        "job": {"name": "synclab"},
        # A run's folder is its record, so jobs need no folders or copies of their own.
        "run": {"dir": str(LOOSE_RUNS)},
        "sweep": {"dir": f"{SWEEPS}/${{now:%Y-%m-%d_%H-%M-%S}}", "subdir": "."},
        "output_subdir": None,
        "hydra_logging": _LOGGING,
    }
    primary = {"defaults": ["_self_", *defaults, *quiet], "seed": 0, "timing": "auto", "hydra": settings}
    ConfigStore.instance().store(name=_PRIMARY, node=primary, provider="synclab")


def composed(words: list[str]) -> DictConfig:
    with hydra.initialize(config_path=None, version_base="1.3"):
        return hydra.compose(_PRIMARY, words, return_hydra_config=True)


def _no_job(_config: DictConfig) -> None:
    """For the flags that only show something."""


def run_hydra(words: list[str], job: Callable[[DictConfig], Any] = _no_job) -> None:
    """Hydra reads its command line from ``sys.argv``, and ``--info`` takes over the root logger."""
    root = logging.getLogger()
    argv = sys.argv
    level = root.level
    handlers = list(root.handlers)
    # Or Hydra would print a traceback and exit, whatever the error.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv = ["synclab", *words]
    try:
        hydra.main(config_path=None, config_name=_PRIMARY, version_base="1.3")(job)()
    finally:
        sys.argv = argv
        root.handlers = handlers
        root.setLevel(level)
