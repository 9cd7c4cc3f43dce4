"""``synclab bench``: times routes and codecs on a cluster, or the kernels on one device."""

import argparse
from contextlib import nullcontext, suppress
from pathlib import Path

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError


def add_to(commands: Commands) -> None:
    bench = commands.add_parser("bench", help="time routes and codecs over message sizes, or the kernels")
    bench.add_argument("words", nargs="*", metavar="key=value", help="such as cluster=bcube cluster.nodes=4")
    bench.add_argument(
        "--routes", type=_names, help="such as ring,bml (default: all that fit; with --codecs, only native)"
    )
    bench.add_argument(
        "--codecs", type=_names, help="such as none,int8,my_codecs.Sign; each is tried on each route"
    )
    bench.add_argument(
        "--sizes", type=_sizes, help="in bytes, such as 4,1e6 (default: up to a second of the link's traffic)"
    )
    bench.add_argument("--kernels", action="store_true", help="time the kernels on this machine instead")
    bench.add_argument("--device", choices=["cpu", "cuda"], help="for --kernels (default: a GPU, if any)")
    bench.set_defaults(command=_bench)


def _names(text: str) -> list[str]:
    return text.split(",")


def _sizes(text: str) -> list[int]:
    """Message sizes in bytes, rounded down to whole fp32 values."""
    with suppress(ValueError):
        sizes = [float(size) for size in text.split(",")]
        if all(4 <= size <= 2**32 for size in sizes):
            return sorted({int(size) // 4 * 4 for size in sizes})
    raise argparse.ArgumentTypeError("give numbers of bytes from 4 to 4e9, such as 4,1e6")


def _bench(arguments: argparse.Namespace, overrides: list[str]) -> int:
    if not arguments.kernels:
        if arguments.device:
            raise UsageError("--device goes with --kernels. For routes, set cluster.accelerator.")
        return _bench_routes(arguments, overrides)
    if overrides or arguments.routes or arguments.codecs or arguments.sizes:
        raise UsageError("--kernels times one device, and takes no cluster, routes, codecs or sizes.")
    from synclab.lab.bench.kernels import bench_kernels
    from synclab.lab.files import machine_to_ourselves

    with machine_to_ourselves():
        print(bench_kernels(arguments.device, Path("results", "bench", "kernels.csv")))
    return 0


def _bench_routes(arguments: argparse.Namespace, overrides: list[str]) -> int:
    from synclab.lab.cluster.placement import is_other_node, is_spare
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.sweep import expand
    from synclab.lab.files import machine_to_ourselves
    from synclab.lab.isolation import isolated

    catalogue = Catalogue()
    axes = override_axes(catalogue, overrides)
    for key, values in axes.items():
        if key.split(".")[0] != "cluster" or len(values) > 1:
            raise UsageError(
                f"A benchmark takes one cluster, as cluster=NAME cluster.KEY=VALUE; not {key}={values}."
            )
    (run,) = expand(catalogue, axes)
    cluster = run.spec.cluster
    cluster.require_plain_links()
    choices = arguments.routes, arguments.codecs, arguments.sizes
    if cluster.launcher == "slurm":
        raise UsageError("A benchmark needs torchrun on each node. Add cluster.launcher=torchrun.")
    if cluster.launcher == "torchrun" and is_spare():
        return 0
    # Only node 0 takes the lock that keeps timed runs from overlapping.
    with nullcontext() if cluster.launcher == "torchrun" and is_other_node() else machine_to_ourselves():
        out = Path("results", "bench", Path(cluster.name).name)
        print(isolated("synclab.lab.bench.run:bench", cluster, *choices, out), end="")
    return 0
