"""The ``synclab`` command."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path

from synclab import __version__
from synclab.lab.errors import UsageError


def main(argv: list[str] | None = None) -> int:
    arguments, rest = _parser().parse_known_args(argv)
    flags = [word for word in rest if word.startswith("-")]
    if flags:
        _parser().error(f"unrecognized arguments: {' '.join(flags)}")
    try:
        needed = () if getattr(arguments, "kernels", False) else ("snakemake", "hydra", "mlflow", "filelock")
        if any(find_spec(name) is None for name in needed):
            raise UsageError("The commands need the lab extra. In synclab's folder: pip install '.[lab]'")
        return int(arguments.command(arguments, [*arguments.words, *rest]))
    except UsageError as error:
        print(f"synclab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nsynclab: interrupted. Finished runs are kept.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="synclab", description="Race synchronisation algorithms.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run a study: data, train, evaluate, report")
    run.add_argument("words", nargs="*", metavar="[STUDY] key=value", help="a study, and overrides of it")
    run.add_argument("--retry", action="store_true", help="train failed and invalid runs again")
    run.set_defaults(command=_run)

    train = commands.add_parser("train", help="train and evaluate one run, or a sweep")
    train.add_argument("words", nargs="*", metavar="key=value", help="such as task=digits algorithm=ddp")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep values such as seed=0,1,2")
    train.set_defaults(command=_train)

    bench = commands.add_parser("bench", help="time routes and codecs over message sizes, or the kernels")
    bench.add_argument("words", nargs="*", metavar="key=value", help="such as cluster=bcube cluster.nodes=4")
    bench.add_argument("--routes", type=_names, help="such as ring,bml (default: all that fit the network)")
    bench.add_argument("--codecs", type=_names, help="such as none,int8; each is tried on each route")
    bench.add_argument("--sizes", type=_sizes, help="in bytes, such as 4,1e6 (default: a ladder)")
    bench.add_argument("--kernels", action="store_true", help="time the kernels on this machine instead")
    bench.add_argument("--device", choices=["cpu", "cuda"], help="for --kernels (default: a GPU, if any)")
    bench.set_defaults(command=_bench)
    return parser


def _names(text: str) -> list[str]:
    return text.split(",")


def _sizes(text: str) -> list[int]:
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
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.sweep import expand, override_axes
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
    choices = arguments.routes, arguments.codecs, arguments.sizes
    assists = cluster.launcher == "torchrun" and os.environ.get("RANK") != "0"
    with nullcontext() if assists else machine_to_ourselves():
        out = Path("results", "bench", Path(cluster.name).name)
        print(isolated("synclab.lab.bench.run:bench", cluster, *choices, out), end="")
    return 0


def _run(arguments: argparse.Namespace, words: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.sweep import expand, override_axes, study_axes
    from synclab.lab.files import SHIPPED

    study = words.pop(0) if words and "=" not in words[0] else "default"
    # Most mistakes show here, sooner than Snakemake could start.
    catalogue = Catalogue()
    expand(catalogue, study_axes(catalogue, study) | override_axes(catalogue, words))
    config = [f"study={study}", f"retry={arguments.retry}", f"overrides={json.dumps(words)}"]
    paths = ["--snakefile", SHIPPED / "Snakefile", "--workflow-profile", SHIPPED / "profiles" / "default"]
    command = [sys.executable, "-m", "snakemake", *map(str, paths), "--cores", "all", "--config", *config]
    os.execv(sys.executable, command)


def _train(arguments: argparse.Namespace, overrides: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.sweep import override_axes
    from synclab.lab.isolation import Crash, isolated
    from synclab.lab.study import Study
    from synclab.lab.tasks.sources import fetch_by_name

    catalogue = Catalogue()
    axes = override_axes(catalogue, overrides)
    swept = [key for key, values in axes.items() if len(values) > 1]
    if swept and not arguments.multirun:
        raise UsageError(f"{swept[0]} has several values. Add -m to sweep them, or write a list as [a,b].")
    study = Study.plan("train", catalogue, axes)
    for dataset in {run.spec.task.dataset for run in study.runs.values()} - {None}:
        fetch_by_name(str(dataset))

    failures = 0
    for name, run in study.runs.items():
        if run.spec.cluster.launcher == "torchrun" and os.environ["RANK"] != "0":
            if run.spec.used_cluster.launcher == "torchrun":
                with tempfile.TemporaryDirectory() as scratch:
                    try:
                        isolated("synclab.lab.runs.train:assist", run.spec, Path(scratch))
                    except Crash as crash:
                        raise UsageError(str(crash)) from None
            continue
        failures += study.train(name).status == "failed"
        value = study.evaluate(name).value
        study.publish([name])
        score = "" if value is None else f" (test {run.spec.task.metric} {value:.4g})"
        print(f"{study.folder(name).path}{score}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
