"""Runs Hydra for ``synclab train``: its primary config, and the source of the catalogue's files."""

import logging
import os
import sys
from collections.abc import Callable
from urllib.parse import unquote

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf

from synclab.lab.config.catalogue import GROUPS, Catalogue, hydra_compose
from synclab.lab.config.compose import group_file, register_resolvers
from synclab.lab.config.sweep import DEFAULTS
from synclab.lab.study import LOOSE_RUNS

SWEEPS = LOOSE_RUNS / "sweeps"
_PRIMARY = "synclab"
# Log only the plugins' messages, and to standard error, since standard output is for results.
_LOGGING = {
    "handlers": {"console": {"class": "logging.StreamHandler", "stream": "ext://sys.stderr"}},
    "loggers": {"hydra_plugins": {"level": "INFO", "handlers": ["console"], "propagate": False}},
    "root": {},
}


class CatalogueSource(ConfigSource):
    """Serves Hydra the catalogue's tasks, clusters and algorithms, under the scheme ``synclab://``.

    Hydra's file source reads only UTF-8 files named ``.yaml``, and cannot let a user's ``task/x.yaml`` build
    on the packaged ``task/x.yaml``. A group's option is a file's name, percent-encoded since Hydra would
    resolve ``${`` in it.
    """

    catalogue: Catalogue | None = None
    """Set by ``register``, since Hydra makes the instances. A launcher's worker process has none at first."""

    @staticmethod
    def scheme() -> str:
        return "synclab"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", *GROUPS)

    def is_config(self, config_path: str) -> bool:
        """True for any name, so that the catalogue reports a wrong one, with the nearest that exists."""
        group, _, option = config_path.partition("/")
        return group in GROUPS and bool(option) and "/" not in option

    def load_config(self, config_path: str) -> ConfigResult:
        group, option = config_path.split("/")
        config = OmegaConf.create(group_file(self._catalogue(), group, unquote(option)))
        return ConfigResult(self.provider, self.full_path(), config, header={"package": None})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path:
            return [] if results_filter == ObjectType.GROUP else self._catalogue().names(config_path)
        return [] if results_filter == ObjectType.CONFIG else sorted(GROUPS)

    @classmethod
    def _catalogue(cls) -> Catalogue:
        if cls.catalogue is None:
            cls.catalogue = Catalogue()
        return cls.catalogue


def register(catalogue: Catalogue) -> None:
    """Put the source and the primary config into Hydra's registries, which launchers carry to their jobs."""
    CatalogueSource.catalogue = catalogue
    setup_globals()
    register_resolvers()
    Plugins.instance().register(CatalogueSource)
    defaults = [{group: DEFAULTS[group][0]} for group in GROUPS]
    quiet = [{f"override hydra/{kind}_logging": "none"} for kind in ("hydra", "job")]
    settings = {
        "searchpath": ["synclab://", *catalogue.search_path],
        "job": {"name": "synclab"},
        # synclab writes each run's folder, so turn off Hydra's job folders and its copies of the config.
        "run": {"dir": str(LOOSE_RUNS)},
        "sweep": {"dir": f"{SWEEPS}/${{now:%Y-%m-%d_%H-%M-%S}}", "subdir": "."},
        "output_subdir": None,
        "hydra_logging": _LOGGING,
    }
    primary = {"defaults": ["_self_", *defaults, *quiet], "seed": 0, "timing": "auto", "hydra": settings}
    ConfigStore.instance().store(name=_PRIMARY, node=primary, provider="synclab")


def composed(words: list[str]) -> DictConfig:
    """The config for a command line without sweeps, with Hydra's own settings under ``hydra``."""
    return hydra_compose(_PRIMARY, words, with_hydra_config=True)


def _no_job(_config: DictConfig) -> None:
    """Stands in for the job under flags such as ``--cfg``, which only show something."""


def run_hydra(words: list[str], job: Callable[[DictConfig], object] = _no_job) -> None:
    """Run Hydra's main function on a command line. It calls ``job`` with each config of the sweep."""
    # Hydra reads sys.argv, and --info takes over the root logger. Both are put back afterwards.
    root = logging.getLogger()
    argv = sys.argv
    level = root.level
    handlers = list(root.handlers)
    # Without this, Hydra would print a traceback and exit, whatever the error.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv = ["synclab", *words]
    try:
        hydra.main(config_path=None, config_name=_PRIMARY, version_base="1.3")(job)()
    finally:
        sys.argv = argv
        root.handlers = handlers
        root.setLevel(level)
