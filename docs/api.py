"""Writes api.md from the signatures and Google-style docstrings of synclab's public classes and functions.

Run ``python docs/api.py`` after changing one of them. tests/docs/test_api.py fails while the page is stale.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from docstring_parser import google

import synclab
import synclab.hf
import synclab.testing
from synclab.groups.preflight import parameters_of
from synclab.integrations.loop.attached import Attached
from synclab.routes.point_to_point import PointToPoint

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# API

<!-- Written by docs/api.py. Edit the docstrings, then run it again. -->

An algorithm's Lightning strategy takes the algorithm's arguments and those of `DDPStrategy`. \
`synclab.lightning` has the same strategies, without importing `pytorch_lightning`. A *name* works as \
`Trainer(strategy=NAME)`, `--algorithm NAME`, `codec=NAME` or `route=NAME`, and gives the defaults."""
INTERNAL_MEMBERS = {"is_unfinished"}
"""Members without an underscore that only synclab's own modules use."""

Public = Callable[..., object]
"""A class or a function."""


class Argument(NamedTuple):
    """One row of an argument table. ``description`` is empty if the docstring lacks it."""

    name: str
    default: str
    description: str


def sections() -> dict[str, dict[str, Public]]:
    """The page's sections, each with its classes and functions under their public names."""
    return {
        "Integrations": {
            "synclab.enable": synclab.enable,
            "synclab.SyncStrategy": synclab.SyncStrategy,
            "synclab.hf.Trainer": synclab.hf.Trainer,
            "synclab.attach": synclab.attach,
        },
        "Algorithms": concrete_classes(synclab.algorithms, synclab.algorithms.Algorithm),
        "Codecs": concrete_classes(synclab.codecs, synclab.codecs.Codec),
        "Routes": concrete_classes(synclab.routes, synclab.routes.Route),
        "Kernels": {
            "synclab.kernels.Conv2d": synclab.kernels.Conv2d,
            "synclab.kernels.GraphedStep": synclab.kernels.GraphedStep,
        },
        "Testing": {"synclab.testing.check": synclab.testing.check},
    }


def base_classes() -> dict[str, type]:
    """The classes that a user's own algorithm, codec or route derives from."""
    return {
        "synclab.algorithms.Algorithm": synclab.algorithms.Algorithm,
        "synclab.codecs.Codec": synclab.codecs.Codec,
        "synclab.codecs.Requantised": synclab.codecs.Requantised,
        "synclab.codecs.Gathered": synclab.codecs.Gathered,
        "synclab.routes.Route": synclab.routes.Route,
        "synclab.routes.point_to_point.PointToPoint": PointToPoint,
    }


def concrete_classes(module: ModuleType, base: type) -> dict[str, Public]:
    """The subclasses of ``base`` that ``module`` exports and that can be instantiated."""
    found: dict[str, Public] = {}
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if inspect.isclass(value) and issubclass(value, base) and not inspect.isabstract(value):
            found[f"{module.__name__}.{name}"] = value
    return found


def arguments_of(public: Public) -> list[Argument]:
    """The arguments of a class or function, without those that a PyTorch base class documents."""
    descriptions = {}
    for documented in google.parse(inspect.getdoc(public)).params:
        if documented.args[0] == "param":
            descriptions[documented.arg_name] = documented.description or ""

    arguments = []
    for name, parameter in named_parameters(public).items():
        if name in descriptions or not is_from_pytorch(public, name):
            default = "required" if parameter.default is parameter.empty else f"`{parameter.default!r}`"
            arguments.append(Argument(name, default, descriptions.pop(name, "")))
    # What is left describes *arguments, **keywords, or keywords that those pass on.
    return arguments + [Argument(name, "", description) for name, description in descriptions.items()]


def named_parameters(public: Public) -> dict[str, inspect.Parameter]:
    """The parameters that have a name. Those of a part include the ones that it passes to its base class."""
    if inspect.isclass(public) and issubclass(public, synclab.algorithms.Algorithm):
        return parameters_of(public)
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = inspect.signature(public.__init__ if inspect.isclass(public) else public).parameters
    return {
        name: parameter
        for name, parameter in parameters.items()
        if name != "self" and parameter.kind not in variadic
    }


def is_from_pytorch(public: Public, argument: str) -> bool:
    bases = public.__bases__ if inspect.isclass(public) else ()
    return any(base.__module__.startswith("torch.") and argument in parameters_of(base) for base in bases)


def short_name(public: Public) -> str | None:
    """The name under which an algorithm, codec or route is registered, if it has one."""
    for registry in (synclab.algorithms.BY_NAME, synclab.codecs.Codec.by_name, synclab.routes.Route.by_name):
        for name, registered in registry.items():
            if registered is public:
                return name
    return None


def as_markdown(text: str) -> str:
    return re.sub(r"``(.+?)``", r"`\1`", text, flags=re.DOTALL)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        cells = [" ".join(as_markdown(cell).split()).replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def entry(name: str, public: Public) -> Iterator[str]:
    """The paragraphs for one class or function: its heading, description and argument table."""
    yield f"### `{name}`"
    if registered := short_name(public):
        yield f"Name: `{registered}`."
    if public in synclab.algorithms.BY_NAME.values():
        yield f"Lightning strategy: `synclab.{public.__name__}Strategy`."
    yield as_markdown(google.parse(inspect.getdoc(public)).description or "").strip()
    if arguments := arguments_of(public):
        rows = [[f"`{argument.name}`", argument.default, argument.description] for argument in arguments]
        yield table(["argument", "default", "meaning"], rows)


def member_table(owner: type, prefix: str = "") -> str:
    """The documented public attributes, methods and properties that ``owner`` itself defines."""
    rows = []
    for documented in google.parse(inspect.getdoc(owner)).params:
        if documented.args[0] == "attribute":
            rows.append([f"`{prefix}{documented.arg_name}`", documented.description or ""])
    for name, member in vars(owner).items():
        is_method = inspect.isfunction(member)
        if (
            name.startswith("_")
            or name in INTERNAL_MEMBERS
            or not (is_method or isinstance(member, property))
        ):
            continue
        docstring = google.parse(member.__doc__)
        meaning = [docstring.description or ""]
        meaning += [f"`{documented.arg_name}`: {documented.description}" for documented in docstring.params]
        if getattr(member, "__isabstractmethod__", False):
            meaning.insert(0, "**Required.**")
        if any(meaning):
            call = call_signature(member) if is_method else ""
            rows.append([f"`{prefix}{name}{call}`", " ".join(meaning)])
    return table(["member", "meaning"], rows)


def call_signature(method: Public) -> str:
    """A method's parameters as a caller writes them: without ``self`` and without types."""
    _self, *parameters = inspect.signature(method).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def page() -> str:
    """The whole text of api.md."""
    paragraphs = [INTRODUCTION]
    for title, entries in sections().items():
        paragraphs.append(f"## {title}")
        for name, public in entries.items():
            paragraphs += entry(name, public)
            if public is synclab.attach:
                paragraphs += ["It returns an object, here called `sync`:", member_table(Attached, "sync.")]
    paragraphs.append("## Base classes")
    for name, base in base_classes().items():
        paragraphs += [*entry(name, base), member_table(base)]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
