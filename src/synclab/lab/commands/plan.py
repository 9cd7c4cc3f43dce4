"""``synclab plan``: predicts which algorithm suits a model on a cluster, without training it."""

import argparse
import math
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError
from synclab.lab.planning.sizes import STATE_COPIES, VALUE_BYTES

if TYPE_CHECKING:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.sweep import Axes

ALONE = "single_node"
# From mildest to most lossy, which is how ties are broken.
_EXACT = ("ddp", "boa", "ring", "sharded_ps")
_LOSSY = (
    *("auto", "int8", "torch_powersgd", "powersgd"),
    *("streaming", "torch_post_local", "diloco", "diloco_steps", "delta_fusion"),
)
_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9}
_DEFAULT_BATCH = 32


def add_to(commands: Commands) -> None:
    plan = commands.add_parser("plan", help="predict which algorithm suits a model on a cluster")
    plan.add_argument(
        "words", nargs="*", metavar="key=value", help="such as task=resnet cluster=emulated_mixed"
    )
    plan.add_argument("--parameters", type=_count, help="in place of a task: a model's size, such as 124M")
    plan.add_argument(
        "--model", help="in place of a task: a Hugging Face model's name, folder or config.json"
    )
    plan.add_argument("--lora-rank", type=_count, help="with --model: train LoRA adapters of this rank alone")
    plan.add_argument(
        "--memory",
        type=_sizes,
        default=(),
        help="what a device has free beside the activations: 20GB, or for each node, as in 20GB,12GB",
    )
    plan.add_argument("--host-memory", type=_sizes, default=(), help="the same for the host of a node's GPUs")
    plan.add_argument("--precision", choices=VALUE_BYTES, default="fp32", help="of the trained weights")
    plan.add_argument(
        "--optimizer", type=str.lower, choices=STATE_COPIES, default="adamw", help="for its memory"
    )
    plan.add_argument(
        "--integration",
        choices=["lightning", "hf", "loop"],
        default="lightning",
        help="print the line for Lightning, for Hugging Face's Trainer or for a plain loop",
    )
    plan.add_argument("--step-time", help="of one batch on a device of speed 1, such as 200ms")
    plan.add_argument(
        "--batch-size", type=_count, help=f"with --parameters or --model (default: {_DEFAULT_BATCH})"
    )
    plan.add_argument("--pilot", action="store_true", help="find the steps needed, in short trainings")
    plan.set_defaults(command=_plan)


def _count(text: str) -> int:
    with suppress(ValueError):
        multiple = _MULTIPLES.get(text[-1:].lower())
        count = float(text[:-1]) * multiple if multiple else float(text)
        if 1 <= count <= 1e12 and math.isclose(count, round(count)):
            return round(count)
    raise argparse.ArgumentTypeError("give a whole number from 1 to 1e12, such as 64, 124M or 1.3B")


def _sizes(text: str) -> tuple[float, ...]:
    return tuple(map(_bytes, text.split(",")))


def _bytes(text: str) -> float:
    if found := re.fullmatch(r"(\d+\.?\d*) ?([MGT])(i?)B", text.strip(), re.IGNORECASE):
        number, prefix, binary = found.groups()
        power = {"M": 2, "G": 3, "T": 4}[prefix.upper()]
        return float(number) * float((1024 if binary else 1000) ** power)
    raise argparse.ArgumentTypeError("give a size with its unit, such as 24GB or 512MiB")


def _step_seconds(text: str | None) -> float | None:
    from synclab.lab.units import parse_duration

    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--step-time: {error}") from None
    if seconds == 0:
        raise UsageError("--step-time must be above 0.")
    return seconds


def _check_arguments(arguments: argparse.Namespace, axes: "Axes") -> None:
    """Refuse options and overrides that do not go together."""
    if arguments.parameters and arguments.model:
        raise UsageError("Give --parameters or --model, not both.")
    bare = bool(arguments.parameters or arguments.model)
    if bare and (arguments.step_time is None or any(key.startswith("task") for key in axes)):
        option = "--parameters" if arguments.parameters else "--model"
        raise UsageError(f"{option} stands in for a task. Give --step-time with it, and no task.")
    if arguments.batch_size and not bare:
        raise UsageError("--batch-size goes with --parameters or --model. A task has task.data.batch_size.")
    if arguments.lora_rank and not arguments.model:
        raise UsageError("--lora-rank goes with --model.")
    for key, values in axes.items():
        if len(values) > 1 and not key.startswith("algorithm"):
            raise UsageError(f"A plan is for one task on one cluster, but {key} has several values.")


def _default_algorithms(catalogue: "Catalogue", axes: "Axes") -> list[str]:
    """The usual algorithms, one that uses all ports if there are several, and the user's own."""
    from synclab.lab.config.sweep import expand
    from synclab.lab.files import SHIPPED
    from synclab.lab.isolation import isolated

    (run,) = expand(catalogue, {key: axes[key] for key in axes if not key.startswith("algorithm")})
    network = run.spec.cluster.network
    on_all_ports = []
    if network.ports > 1:
        on_all_ports = ["bml" if network.topology == "bcube" else "striped"]
    packaged = SHIPPED / "conf" / "algorithm"
    names = catalogue.names("algorithm")
    own = [name for name in names if catalogue.path("algorithm", name).parent != packaged]
    broken = isolated("synclab.lab.planning.candidates:broken", own, axes) if own else {}
    for name, error in broken.items():
        print(f"Skipping the algorithm {name!r}. {error}", file=sys.stderr)
    usual = [*_EXACT, *on_all_ports, *_LOSSY]
    partition = run.spec.task.partition
    if partition is not None and partition.is_unequal:
        usual = ["ddp", "own_data"]
    return [name for name in (*usual, *own) if name not in broken]


def _plan(arguments: argparse.Namespace, overrides: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.sweep import expand
    from synclab.lab.isolation import isolated
    from synclab.lab.planning.pilot import steps_multiples
    from synclab.lab.planning.question import Flags
    from synclab.lab.report.records import label_of

    catalogue = Catalogue()
    seconds = _step_seconds(arguments.step_time)
    axes = override_axes(catalogue, overrides)
    _check_arguments(arguments, axes)
    # A bare model is given by its size or its name, with no task.
    bare = bool(arguments.parameters or arguments.model)
    if bare and "cluster" not in axes:
        # The emulator's limit on nodes has no bearing on a bare size.
        axes.setdefault("cluster.launcher", ["torchrun"])
    named = axes.pop("algorithm", None)
    for_pilot = [catalogue.name("algorithm", name) for name in named or ["auto", "own_data"]]
    if named is None:
        named = _default_algorithms(catalogue, axes)
    runs = expand(catalogue, {"algorithm": list(dict.fromkeys([ALONE, *named])), **axes})
    flags = Flags(
        parameters=arguments.parameters,
        model=arguments.model,
        lora_rank=arguments.lora_rank,
        step_seconds=seconds,
        batch_size=arguments.batch_size or _DEFAULT_BATCH,
        memory=arguments.memory,
        host_memory=arguments.host_memory,
        precision=arguments.precision,
        optimizer=arguments.optimizer,
        integration=arguments.integration,
    )
    piloted = {}
    if arguments.pilot:
        if bare or runs[0].spec.task.steps is None:
            raise UsageError("--pilot needs a task that has steps, such as task=transformer.")
        specs = isolated("synclab.lab.planning.plan:stand_ins", runs, flags)
        wanted = {label_of(run) for run in runs if run.spec.algorithm.name in (ALONE, *for_pilot)}
        piloted = steps_multiples({label: spec for label, spec in specs.items() if label in wanted})
    print(isolated("synclab.lab.planning.plan:plan", runs, flags, piloted))
    return 0
