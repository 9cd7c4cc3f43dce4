"""Finds and loads the task, cluster, algorithm and study files: the user's ``conf/``, then the packaged."""

import copy
import re
import unicodedata
import uuid
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from synclab._checks import unknown
from synclab.lab.config import yamlfile
from synclab.lab.config.spec import with_parts_in_full
from synclab.lab.config.spelling import normalise_keys
from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED

GROUPS = ("task", "cluster", "algorithm")
# By group, the keys that may hold a bare string, and the key inside them for which the string stands.
_SHORT_FORMS = {
    "task": {"model": "_target_", "data": "_target_", "partition": "by"},
    "algorithm": {"strategy": "_target_"},
}
_SUFFIXES = (".yaml", ".yml")
_UNREADABLE = (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError)


class Catalogue:
    """The config files of each group, by name. Each file is read once, when it is first needed.

    Letter case does not count in a name, and a name never leads outside its group's folder.
    """

    def __init__(self) -> None:
        roots = dict.fromkeys((Path.cwd() / "conf", SHIPPED / "conf"))
        self._roots = [root for root in roots if root.is_dir()]
        self._listed: dict[str, dict[str, list[Path]]] = {}
        self._loaded: dict[Path, dict[str, Any]] = {}

    def names(self, group: str) -> list[str]:
        return sorted(paths[-1].stem for paths in self._files(group).values())

    def name(self, group: str, name: object) -> str:
        """The name as its file spells it. A file that replaces a packaged one takes that one's spelling."""
        return self._namesakes(group, name)[-1].stem

    def path(self, group: str, name: object) -> Path:
        return self._namesakes(group, name)[0]

    def file_name(self, group: str, name: object) -> str:
        """The file's path for messages, relative to the working folder where possible."""
        return _shown(self.path(group, name))

    @property
    def search_path(self) -> list[str]:
        """The ``conf/`` folders as entries of Hydra's search path, which serves all other groups."""
        return [f"file://{root}".replace("${", r"\${") for root in self._roots]

    def load(self, group: str, name: object) -> dict[str, Any]:
        """A copy of a file's content, merged with its ``defaults`` list. Interpolations stay unresolved."""
        path = self.path(group, name)
        if path not in self._loaded:
            content, package = self._read(group, path)
            try:
                # Hydra takes fifty times as long, and has nothing to add to a file that stands alone.
                alone = "defaults" not in content and package is None
                self._loaded[path] = content if alone else self._compose(group, path)
            except _UNREADABLE as error:
                raise _unreadable(path, error) from None
            _write_out_short_forms(group, self._loaded[path])
        return copy.deepcopy(self._loaded[path])

    def _files(self, group: str) -> dict[str, list[Path]]:
        """A group's files by folded name, with the user's ahead of the packaged."""
        if group not in self._listed:
            files = self._listed[group] = {}
            for root in self._roots:
                for path in sorted(root.glob("*/*")):
                    usable = path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
                    if usable and path.parent.name.lower() == group:
                        files.setdefault(_folded(path.stem), []).append(path)
        return self._listed[group]

    def _namesakes(self, group: str, name: object) -> list[Path]:
        """The files of this name, the user's first. Raises a UsageError for none, or two in one folder."""
        files = self._files(group)
        key = _folded(str(name))
        paths = files.get(key) or files.get(re.sub(r"\.ya?ml$", "", key))
        if paths is None:
            raise UsageError(
                f"{unknown(group, name, self.names(group))} Your own go in conf/{group}/NAME.yaml."
            )
        if len(paths) > 1 and paths[0].parents[1] == paths[1].parents[1]:
            raise UsageError(
                f"The {group} {name!r} could be {_shown(paths[0])} or {_shown(paths[1])}. Rename one of them."
            )
        return paths

    def _read(self, group: str, path: Path) -> tuple[dict[str, Any], str | None]:
        """A file's own content, and the package in its ``# @package`` header, if it has one."""
        try:
            text = yamlfile.read_text(path)
            content = normalise_keys(yamlfile.parse(text), group if group in GROUPS else None)
        except _UNREADABLE as error:
            raise _unreadable(path, error) from None
        header = re.search(r"^#\s*@package\s+(\S+)", text, re.MULTILINE)
        return content, header[1] if header else None

    def _compose(self, group: str, path: Path) -> dict[str, Any]:
        """Have Hydra merge a file with its parents and its subgroups, such as ``conf/task/model/``."""
        store = ConfigStore.instance()
        try:
            entry = {group: self._store(group, [path])}
            primary = {"defaults": [entry, "_self_"], "hydra": {"searchpath": self.search_path}}
            store.store(name="synclab_file", node=primary)
            composed = OmegaConf.to_container(hydra_compose("synclab_file", []), resolve=False)
        finally:
            # Shell completion would offer the stored copies as options of the group.
            store.repo.pop(group, None)
        if not isinstance(composed, dict) or not isinstance(composed.get(group), dict):
            raise ValueError(f"it puts no keys under {group}.")
        return {str(key): value for key, value in composed[group].items()}

    def _store(self, group: str, chain: list[Path]) -> str:
        """Put the last file of ``chain`` and its parents into Hydra's config store. Returns its name there.

        Hydra's own reader takes only UTF-8 files named ``.yaml``. ``chain`` holds the files that led here.
        """
        content, package = self._read(group, chain[-1])

        def stored(entry: object) -> object:
            if not isinstance(entry, str) or entry == "_self_" or {"/", "@"} & set(entry):
                return entry
            # A file may extend the packaged one that it replaces.
            parent = next((path for path in self._namesakes(group, entry) if path not in chain), None)
            if parent is None:
                raise ValueError(f"its defaults lead back to {entry!r}.")
            return self._store(group, [*chain, parent])

        if "defaults" in content:
            entries = content["defaults"]
            content["defaults"] = list(map(stored, entries if isinstance(entries, list) else [entries]))
        elif len(chain) > 1:
            _write_out_short_forms(group, content)
        network = content.get("network")
        if group == "cluster" and isinstance(network, dict) and "bandwidth" in network:
            # An inherited slowness would replace this file's bandwidth.
            network.setdefault("slowness", None)
        name = f"synclab_{uuid.uuid4().hex}"
        ConfigStore.instance().store(name=name, node=content, group=group, package=package)
        return name


def hydra_compose(primary: str, overrides: list[str], *, with_hydra_config: bool = False) -> DictConfig:
    """Have Hydra compose a primary config from its config store."""
    # A file may be asked for while synclab train has Hydra open, and Hydra refuses to be opened twice.
    GlobalHydra.instance().clear()
    with initialize(config_path=None, version_base="1.3"):
        return compose(primary, overrides, return_hydra_config=with_hydra_config)


def _write_out_short_forms(group: str, content: dict[str, Any]) -> None:
    """Turn strings such as ``model: my.Net`` into mappings, so that a child or an override can add keys."""
    for key, inner_key in _SHORT_FORMS.get(group, {}).items():
        if isinstance(content.get(key), str):
            content[key] = {inner_key: content[key]}
    if group == "algorithm" and isinstance(content.get("strategy"), dict):
        content["strategy"] = with_parts_in_full(content["strategy"])


def _folded(name: str) -> str:
    """A name in one letter case and with composed accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _unreadable(path: Path, error: Exception) -> UsageError:
    return UsageError(f"{_shown(path)} cannot be read: {' '.join(str(error).split())}")
