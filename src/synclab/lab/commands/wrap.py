"""``synclab wrap``: runs a command so that every Python process under it has called ``synclab.enable``."""

import argparse
import ast
import os
import signal
from pathlib import Path

import synclab
from synclab.integrations.enabled import MARKER
from synclab.integrations.enabling import REQUEST, algorithm_of
from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def add_to(commands: Commands) -> None:
    wrap = commands.add_parser(
        "wrap",
        help="run any training command with an algorithm in place of DDP",
        usage="synclab wrap [--lossy] [--algorithm NAME] [--set KEY=VALUE] COMMAND ...",
        allow_abbrev=False,
    )
    wrap.add_argument("--lossy", action="store_true", help="allow updates that are not DDP's")
    wrap.add_argument("--algorithm", metavar="NAME", help="such as diloco, or module:Class (default: auto)")
    wrap.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an argument for it")
    wrap.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="and its arguments")
    wrap.set_defaults(command=_wrap, extra=None)


def _wrap(arguments: argparse.Namespace, words: list[str]) -> int:
    """Replace this process with the command, so that signals and the exit status pass straight through."""
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise UsageError("Name a command, as in: synclab wrap --lossy torchrun --nnodes 2 train.py")
    startup = str(Path(synclab.__file__).with_name("_startup"))
    variables = {name: value for name, value in os.environ.items() if name != MARKER}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (startup, os.environ.get("PYTHONPATH"))))
    variables[REQUEST] = _request(arguments)
    # Python ignores these, and the command would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except OSError as error:
        hint = ""
        if command[0].endswith(".py"):
            hint = f" Write `python {command[0]}`, or start it with torchrun."
        raise UsageError(f"Cannot run {command[0]!r}: {error.strerror}.{hint}") from None


def _request(arguments: argparse.Namespace) -> str:
    """The algorithm's name and arguments, as text for the environment of the command's processes."""
    settings = dict(map(_setting, arguments.set))
    if arguments.lossy:
        settings["lossy"] = True
    request = repr((arguments.algorithm or "auto", settings))
    # Checking imports PyTorch, which takes seconds.
    if arguments.algorithm or arguments.set:
        try:
            algorithm_of(request)
        except (AttributeError, ImportError, TypeError, ValueError) as error:
            raise UsageError(str(error)) from None
    return request


def _setting(text: str) -> tuple[str, object]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, as in --set every=50, not {text!r}.")
    try:
        return key, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return key, _WORDS.get(value.lower(), value)
