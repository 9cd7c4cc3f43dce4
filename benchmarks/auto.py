"""What AutoStrategy costs where it is not needed."""

import argparse
import statistics

from runs import WHOLE_EPOCH, run, scratch_folder, step_seconds

FAST = (*WHOLE_EPOCH, "cluster.network.bandwidth=10Gbps", "task.trainer.max_steps=100")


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


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.4f} ({min(values):.4f} to {max(values):.4f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    with scratch_folder():
        on_a_fast_network(seeds)


if __name__ == "__main__":
    main()
