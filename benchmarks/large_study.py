"""Times the planning and the report of a study of 1,000 runs, whose results are made up.

python benchmarks/large_study.py
"""

import os
import tempfile
import time

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.runs.folder import Evaluation, Point, Result, Stretch, WorkerTime
from synclab.lab.study import Study

ALGORITHMS = [
    "ddp",
    "torch_powersgd",
    "int8",
    "topk",
    "powersgd",
    "local_sgd",
    "bmuf",
    "diloco",
    "boa",
    "ring",
]
AXES = {
    "algorithm": ALGORITHMS,
    "seed": list(range(4)),
    "cluster.network.bandwidth": [f"{rate} Mbit/s" for rate in (10, 30, 100, 300, 1000)],
    "cluster.network.latency": [f"{delay} ms" for delay in (0, 1, 3, 10, 30)],
}


def made_up(pace: float) -> Result:
    curve = [
        Point(step=n, samples=256 * n, seconds=pace * n, bytes_sent=10**6 * n, train_loss=1, value=n / 460)
        for n in range(10, 401, 10)
    ]
    stretches = [Stretch(seconds=4 * pace * n, blocked=pace, samples=256) for n in range(1, 101)]
    return Result(
        id=str(pace),
        status="ok",
        valid=True,
        curve=curve,
        target_step=400,
        workers=[WorkerTime(compute=200 * pace, transfer=150 * pace, waiting=50 * pace)] * 4,
        timelines=dict.fromkeys(range(4), stretches),
    )


def main() -> None:
    began = time.monotonic()
    study = Study.plan("large", Catalogue(), AXES)
    print(f"planned {len(study.runs)} runs in {time.monotonic() - began:.1f} s, imports included", flush=True)
    for number, name in enumerate(study.runs):
        study.folder(name).write_result(made_up(0.06 + number / 1e4))
        study.folder(name).write_evaluation(Evaluation(value=0.87))
    began = time.monotonic()
    study.report()
    size = (study.root / "report.html").stat().st_size / 1e6
    print(f"reported in {time.monotonic() - began:.1f} s, on a page of {size:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
