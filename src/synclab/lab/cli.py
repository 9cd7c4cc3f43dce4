"""The ``synclab`` command.

Each file in ``commands/`` adds one with ``add_to``, and sets the default ``command`` to its function. One
that needs less than the laboratory also sets ``extra``: to another extra's name, or to None.
"""

import argparse
import pkgutil
import sys
from importlib import import_module
from importlib.util import find_spec

import synclab.lab.commands
from synclab import __version__
from synclab.lab.errors import UsageError

# The modules whose presence shows that an extra is installed.
_MODULES_OF_EXTRAS = {
    "launch": ("charset_normalizer", "hydra", "pydantic", *(["pyroute2"] if sys.platform == "linux" else [])),
    "lab": ("hydra", "mlflow", "pooch", "snakemake"),
}
_WITH_A_CLUSTER = ("bench", "doctor", "plan", "report", "run", "train")


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 after a user's mistake, and 130 after Ctrl-C."""
    argv = sys.argv[1:] if argv is None else argv
    # Hydra's completion scripts call the program without its command.
    arguments, rest = _parser().parse_known_args(["train", *argv] if argv[:1] == ["-sc"] else argv)
    flags = [word for word in rest if word.startswith("-")]
    if flags:
        _parser().error(f"unrecognized arguments: {' '.join(flags)}")
    try:
        _require_extra(arguments)
        return int(arguments.command(arguments, _words(arguments, rest)))
    except UsageError as error:
        print(f"synclab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nsynclab: interrupted. Finished runs are kept.", file=sys.stderr)
        return 130


def _require_extra(arguments: argparse.Namespace) -> None:
    extra = getattr(arguments, "extra", "lab")
    # synclab bench --kernels needs only the library.
    if extra is None or getattr(arguments, "kernels", False):
        return
    if not all(map(find_spec, _MODULES_OF_EXTRAS[extra])):
        raise UsageError(
            f"This command needs the {extra} extra. In synclab's folder: pip install '.[{extra}]'"
        )


def _words(arguments: argparse.Namespace, rest: list[str]) -> list[str]:
    """The command's positional words, with ``--cluster NAME`` as the override ``cluster=NAME``."""
    words = [*getattr(arguments, "words", ()), *rest]
    if (cluster := getattr(arguments, "cluster_flag", None)) is None:
        return words
    if any(word.lower().startswith("cluster=") for word in words):
        raise UsageError("--cluster NAME and cluster=NAME say the same. Give one of them.")
    return [*words, f"cluster={cluster}"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="synclab", description="Race synchronisation algorithms.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for module in pkgutil.iter_modules(synclab.lab.commands.__path__):
        import_module(f"synclab.lab.commands.{module.name}").add_to(commands)
    for name in _WITH_A_CLUSTER:
        commands.choices[name].add_argument(
            "--cluster", dest="cluster_flag", metavar="NAME", help="the same as cluster=NAME"
        )
    return parser


if __name__ == "__main__":
    sys.exit(main())
