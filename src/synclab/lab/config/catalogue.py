"""The Hydra groups: a ``conf/`` in the working folder, ahead of the packaged one."""

import copy
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from synclab._checks import unknown
from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED

GROUPS = ("task", "cluster", "algorithm")


class Catalogue:
    def __init__(self) -> None:
        self._roots = [root for root in (Path.cwd() / "conf", SHIPPED / "conf") if root.is_dir()]
        self._loaded: dict[tuple[str, str], dict[str, Any]] = {}

    def names(self, group: str) -> list[str]:
        return sorted({path.stem for root in self._roots for path in (root / group).glob("*.yaml")})

    def path(self, group: str, name: object) -> Path:
        if not isinstance(name, str | int) or str(name) not in self.names(group):
            raise UsageError(
                f"{unknown(group, name, self.names(group))} Your own go in conf/{group}/NAME.yaml."
            )
        return next(path for root in self._roots if (path := root / group / f"{name}.yaml").is_file())

    def file_name(self, group: str, name: object) -> str:
        path = self.path(group, name)
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def load(self, group: str, name: object) -> dict[str, Any]:
        """One file, composed with those in its ``defaults`` list. Interpolations are left for later."""
        where = self.file_name(group, name)
        if (group, str(name)) not in self._loaded:
            try:
                self._loaded[group, str(name)] = self._read(group, str(name))
            except UnicodeDecodeError:
                raise UsageError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
            except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError) as error:
                raise UsageError(f"{where} cannot be read: {' '.join(str(error).split())}") from None
        return copy.deepcopy(self._loaded[group, str(name)])

    def _read(self, group: str, name: str) -> dict[str, Any]:
        path = self.path(group, name)
        content: object = OmegaConf.to_container(OmegaConf.load(path), resolve=False)
        # Hydra takes fifty times as long, and has nothing to add to a file that stands alone.
        if isinstance(content, dict) and ("defaults" in content or b"@package" in path.read_bytes()):
            content = self._compose(group, name)
        if not isinstance(content, dict) or not content:
            raise ValueError("it must hold lines of the form 'key: value'.")
        return {str(key): value for key, value in content.items()}

    def _compose(self, group: str, name: str) -> object:
        # Hydra's own --config-dir comes last, so a user's file would lose to a packaged namesake.
        search_path = [f"file://{root}" for root in self._roots]
        root = {"defaults": [{group: f"{name}.yaml"}, "_self_"], "hydra": {"searchpath": search_path}}
        ConfigStore.instance().store(name="synclab_root", node=root)
        with initialize(config_path=None, version_base="1.3"):
            composed = OmegaConf.to_container(compose(config_name="synclab_root"), resolve=False)
        assert isinstance(composed, dict)
        return composed.get(group)
