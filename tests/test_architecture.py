"""The directions in which the parts may depend on one another."""

import ast
import re
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "src" / "synclab"
LIBRARY = [path for path in PACKAGE.rglob("*.py") if "lab" not in path.relative_to(PACKAGE).parts]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_library_imports_only_pytorch_lightning_and_numpy():
    allowed = {"synclab", "torch", "pytorch_lightning", "lightning", "numpy", *sys.stdlib_module_names}
    assert len(LIBRARY) > 10
    for path in LIBRARY:
        for name in imports(path):
            assert name.split(".")[0] in allowed and not name.startswith("synclab.lab"), f"{path}: {name}"


def test_private_names_of_other_packages_stay_in_one_file():
    sources = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    del sources[PACKAGE / "_upstream.py"]
    ours = {"_exit"}
    for text in sources.values():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef):
                ours.add(node.name)
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                ours.add(getattr(node, "attr", None) or getattr(node, "id", None))
    for path, text in sources.items():
        used = {node.attr for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)}
        assert {name for name in used if re.fullmatch(r"_[a-z]\w*", name)} <= ours, path
        assert not [name for name in imports(path) if "._" in name and not name.startswith("synclab")], path


def test_the_command_line_starts_without_pytorch():
    check = "import sys, synclab.lab.cli, synclab.lab.workflow; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
