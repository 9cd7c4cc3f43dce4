"""How close batch orchestration comes to perfect balance, and what it costs on equal devices."""

import argparse
import statistics
import timeit

import numpy as np
from runs import WHOLE_EPOCH, run, scratch_folder

from synclab.balance.solver import split

# The reference step times. A narrow model makes the network fast without costing the host its cores.
SETTING = (*WHOLE_EPOCH, "task.model.widths=[784,16,10]", "cluster.network.bandwidth=10Gbps")
SLOWDOWN_AT = 12.0
SETTLING_STEPS = 20
JOINT_SPEEDS = {"from the start": 2.75, "after the slowdown": 2.75 - 2 / 3}


def step_on_equal_devices(algorithm: str, speed: float, overrides: list[str]) -> float:
    _, result = run(*SETTING, f"algorithm={algorithm}", f"cluster.speeds={[speed] * 4}", *overrides)
    return result.curve[-1].seconds / result.curve[-1].step


def following(overrides: list[str], ddp_steps: dict[str, float]) -> None:
    slowdown = f"cluster.slowdowns=[{{device:0,factor:{1 / 3},start:{SLOWDOWN_AT}s}}]"
    spec, result = run(*SETTING, "algorithm=boa", "cluster=emulated_mixed", slowdown, *overrides)
    stretches = list(zip(*result.timelines.values(), strict=True))
    ends = np.array([0.0, *(max(each.seconds for each in stretch) for stretch in stretches)])
    global_batch = result.curve[-1].samples / result.curve[-1].step
    steps = np.cumsum([0, *(sum(each.samples for each in stretch) for stretch in stretches)]) / global_batch
    change = steps[ends < SLOWDOWN_AT][-1]
    for name, first, last in zip(JOINT_SPEEDS, (0, change), (change, steps[-1]), strict=True):
        settled = first + SETTLING_STEPS
        moments = np.interp([settled - 10, settled, last], steps, ends)
        formula = spec.task.step_time.seconds(global_batch, spec.speeds_over_time(), moments[0])
        early, later = np.diff(moments) / [10, last - settled]
        for against, best in (("the formula", formula), ("DDP on equal devices", ddp_steps[name])):
            print(f"{name}, of {against}: {best / early:.1%} in steps 11 to 20, then {best / later:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    slopes, overheads = np.random.default_rng(0).uniform(1, 4, (2, 1024))
    caps = np.full(1024, 100.0)
    solving = statistics.median(
        timeit.repeat(lambda: split(64 * 1024, slopes, overheads, caps, 2), number=1, repeat=51)
    )
    print(f"solver, 1,024 workers: {1e3 * solving:.2f} ms (measured, median of 51)")
    with scratch_folder():
        overrides = arguments.overrides
        print("Emulated. Perfect balance is the device formula, or DDP on equal devices of that joint speed.")
        balanced = {
            name: step_on_equal_devices("ddp", joint / 4, overrides) for name, joint in JOINT_SPEEDS.items()
        }
        for seed in range(arguments.seeds):
            following([*overrides, f"seed={seed}"], balanced)
            boa = step_on_equal_devices(
                "boa", JOINT_SPEEDS["from the start"] / 4, [*overrides, f"seed={seed}"]
            )
            print(f"equal devices: {1e3 * boa:.1f} ms a step, {boa / balanced['from the start']:.3f}× DDP's")


if __name__ == "__main__":
    main()
