"""What AutoStrategy costs where it is not needed, and the quality at which it ends."""

import argparse
import statistics

from runs import WHOLE_EPOCH, run, scratch_folder, step_seconds

from synclab.lab.study import Study

FAST = (*WHOLE_EPOCH, "cluster.network.bandwidth=10Gbps", "task.trainer.max_steps=100")
BUDGETS = {
    "fashion_mnist": "task.epochs=2",
    "kjv_char": "task.epochs=2",
    "resnet": "task.trainer.max_steps=256",
}


def on_a_fast_network(seeds: range) -> None:
    ratios: dict[str, list[float]] = {"auto_exact": [], "auto": []}
    for seed in seeds:
        ddp = step_seconds(run(*FAST, "algorithm=ddp", f"seed={seed}")[1], after=20)
        for name, own in ratios.items():
            _, result = run(*FAST, f"algorithm={name}", f"seed={seed}")
            own.append(step_seconds(result, after=20) / ddp)
            print(
                f"{own[-1]:.3f} of {1e3 * ddp:.1f} ms, valid {result.valid}: {result.choice.splitlines()[0]}"
            )
    for name, own in ratios.items():
        print(f"{name}: {spread(own)} of DDP's step (emulated)", flush=True)


def final_quality(task: str, seeds: range) -> None:
    """DDP's course does not depend on the clock, so it trains over loopback."""
    for algorithm, timing in (("auto", "emulated"), ("ddp", "predicted")):
        setting = (
            f"task={task}",
            BUDGETS[task],
            "cluster=emulated_mixed",
            f"timing={timing}",
            *WHOLE_EPOCH[1:],
        )
        scores = [test_score(*setting, f"algorithm={algorithm}", f"seed={seed}") for seed in seeds]
        print(f"{task}, {algorithm}: {spread(scores)} on the test split", flush=True)


def test_score(*overrides: str) -> float:
    spec, _ = run(*overrides)
    return Study("benchmark", {}).evaluate(spec.folder_name).value


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.4f} ({min(values):.4f} to {max(values):.4f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"fast, {', '.join(BUDGETS)} (default: all)")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"fast", *BUDGETS}:
        parser.error(f"unknown part {unknown.pop()!r}")
    with scratch_folder():
        for part in arguments.parts or ["fast", *BUDGETS]:
            if part == "fast":
                on_a_fast_network(range(arguments.seeds))
            else:
                final_quality(part, range(arguments.seeds))


if __name__ == "__main__":
    main()
