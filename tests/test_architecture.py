"""The directions in which the parts may depend on one another."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

PACKAGE = ROOT / "src" / "synclab"
LIBRARY = [path for path in PACKAGE.rglob("*.py") if "lab" not in path.relative_to(PACKAGE).parts]


def imports(path, nodes=ast.walk):
    for node in nodes(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_library_imports_only_pytorch_lightning_numpy_psutil_and_what_an_extra_brings():
    allowed = {"synclab", "torch", "pytorch_lightning", "lightning", "numpy", "psutil"}
    allowed |= sys.stdlib_module_names
    assert len(LIBRARY) > 10
    for path in LIBRARY:
        own = allowed | {"triton"} if path.stem.endswith("_triton") else allowed
        is_for_hf = {"hf", "hf.py"} & set(path.relative_to(PACKAGE).parts)
        own = own | {"accelerate", "safetensors", "transformers"} if is_for_hf else own
        for name in imports(path):
            assert name.split(".")[0] in own and not name.startswith("synclab.lab"), f"{path}: {name}"


def run_on_import(node):
    """Also what stands under a ``try`` or an ``if``, or in a class."""
    yield node
    for child in ast.iter_child_nodes(node):
        for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        for each in child.orelse if for_types else [] if isinstance(child, ast.FunctionDef) else [child]:
            yield from run_on_import(each)


def loaded_with(*paths):
    """The other packages that importing these files imports at once, directly or through ours."""
    waiting, seen, packages = list(paths), set(), set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        for name in imports(path, nodes=run_on_import):
            parts = name.split(".")
            root = {"synclab": PACKAGE.parent, "tests": ROOT}.get(parts[0])
            if root is None:
                packages.add(parts[0])
                continue
            for stem in (root.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                waiting += filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))
    return packages - sys.stdlib_module_names


def test_an_import_counts_wherever_it_runs_at_once():
    guarded = "try:\n    import a\nexcept ImportError:\n    import b\nif x:\n    from c import d\n"
    Path("planted.py").write_text(f"{guarded}def later():\n    import e\nif TYPE_CHECKING:\n    import f\n")
    assert loaded_with(Path("planted.py")) == {"a", "b", "c"}


def test_triton_is_imported_only_once_a_kernel_runs():
    assert "triton" in loaded_with(*LIBRARY)
    assert "triton" not in loaded_with(*(path for path in LIBRARY if not path.stem.endswith("_triton")))


def test_the_gpu_tests_and_the_kernel_benchmark_need_nothing_of_the_lab_extra():
    files = [*ROOT.glob("tests/gpu/*.py"), *PACKAGE.glob("lab/commands/*.py")]
    files += [PACKAGE / "lab/cli.py", PACKAGE / "lab/bench/kernels.py"]
    # PyTorch itself requires filelock.
    assert loaded_with(*files) - {"filelock", "numpy", "psutil", "triton"} == {
        "torch",
        "pytorch_lightning",
        "pytest",
    }


def foreign_private_names(texts):
    """To assign to another object's private name does not make it ours."""
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    # Public, despite their underscores.
    ours, used = {"_exit", "_replace"}, set()
    for node in nodes:
        stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.FunctionDef):
            ours.add(node.name)
        elif isinstance(node, ast.Name) and stored:
            ours.add(node.id)
        elif isinstance(node, ast.Attribute):
            (ours if stored and ast.unparse(node.value) in ("self", "cls") else used).add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            used.add(str(getattr(node.args[1], "value", "")))
    return {name for name in used - ours if re.fullmatch(r"_[a-z]\w*", name)}


def test_private_names_of_other_packages_stay_in_one_place_for_each():
    planted = "self._own = trainer._set = trainer._read + getattr(trainer, '_asked') + other._own"
    assert foreign_private_names([planted]) == {"_set", "_read", "_asked"}
    paths = set(PACKAGE.rglob("*.py")) - {
        PACKAGE / "_upstream.py",
        *PACKAGE.glob("integrations/**/patches.py"),
        *PACKAGE.glob("integrations/*/patches/*.py"),
    }
    assert foreign_private_names(path.read_text(encoding="utf-8") for path in paths) == set()
    for path in paths:
        assert not [name for name in imports(path) if "._" in name and not name.startswith("synclab")], path


# What lies behind the synchroniser, and what tells one algorithm or group from another.
BEHIND_THE_SYNCHRONISER = {"shares", "replica", "is_elastic", "syncs_gradients", "fetch_began", "ticks"}
DOORS_MAY_NOT_IMPORT = (
    "synclab.algorithms",
    "synclab.core.shared_clock",
    "synclab.core.batch_balance",
    "synclab.core.speed_balance",
)
# These look at an algorithm before there is a synchroniser: to make its group, or to refuse it.
SETTING_OUT = {
    "loop/joining.py": {"join", "_group_for"},
    "ddp/training.py": {"_refuse_what_a_script_cannot_do"},
    "lightning/strategy.py": {"spec", "stats", "setup_environment", "_set_up_without_process_group"},
}


def reaches_in(text, setting_out=()):
    """The expressions by which a door reaches through the synchroniser, or asks which algorithm it has."""
    tree = ast.parse(text)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    exempt = {node for function in functions if function.name in setting_out for node in ast.walk(function)}
    found = set()
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute):
            continue
        is_of_synchroniser = re.search(r"(\b|_)sync$", ast.unparse(node.value))
        if (
            node.attr in BEHIND_THE_SYNCHRONISER
            or (is_of_synchroniser and (node.attr == "algorithm" or node.attr.startswith("_")))
            or (node.attr in ("spec", "stats") and node not in exempt)
        ):
            found.add(ast.unparse(node))
    return found


def test_no_door_reaches_through_the_synchroniser_or_asks_which_algorithm_it_has():
    planted = (
        "self._sync.algorithm, sync._views, fit.sync.shares.held, group.is_elastic, given.spec(), sync.step"
    )
    found = {"self._sync.algorithm", "sync._views", "fit.sync.shares", "group.is_elastic", "given.spec"}
    assert reaches_in(planted) == found
    doors = PACKAGE / "integrations"
    for path in doors.glob("*/**/*.py"):
        name = path.relative_to(doors).as_posix()
        assert not reaches_in(path.read_text(encoding="utf-8"), SETTING_OUT.get(name, ())), name
        # That file gives each algorithm a strategy of its name.
        if name != "lightning/named.py":
            assert not [each for each in imports(path) if each.startswith(DOORS_MAY_NOT_IMPORT)], name


def test_the_command_line_starts_without_pytorch():
    check = "import sys, synclab.lab.cli, synclab.lab.workflow; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
