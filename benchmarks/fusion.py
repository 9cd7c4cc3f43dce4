"""Mean fusion with a straggler, and with a worker that is killed or frozen in mid-epoch."""

import os
import signal
import sys

from runs import WHOLE_EPOCH, run, scratch_folder

from synclab.lab.tasks.language import LSTMLanguageModel

# A step of the slow worker takes five times as long, fixed part included.
STRAGGLER = ("task.step_time={fixed:0ms,per_sample:10ms}", "cluster.speeds=[1,1,1,0.2]")
RULES = ("mean_fusion", "delta_fusion")


class Failing(LSTMLanguageModel):
    def __init__(self, fault: str, **arguments: object) -> None:
        super().__init__(**arguments)
        self._fault = signal.Signals[fault]

    def on_train_batch_start(self, *_: object) -> None:
        if self.global_rank == 2 and self.global_step >= 100:
            os.kill(os.getpid(), self._fault)


def main() -> None:
    common = ("task=kjv_char", "cluster.network.bandwidth=50Mbps", *sys.argv[1:])
    with scratch_folder():
        for rule in RULES:
            spec, result = run(*common, *WHOLE_EPOCH, *STRAGGLER, f"algorithm={rule}")
            last = result.curve[-1]
            training = max(own[-1].seconds for own in result.timelines.values())
            joint = spec.task.step_time.seconds(last.samples, spec.speeds_over_time(), 0)
            shares = (
                f"{joint / training:.1%} of the joint speed, {joint / last.seconds:.1%} with the last fusion"
            )
            print(f"{rule}, one straggler: {shares} (emulated; valid: {result.valid})")
        for rule, fault in zip(RULES, ("SIGKILL", "SIGSTOP"), strict=True):
            failing = "task.model._target_=fusion.Failing", f"task.model.fault={fault}"
            _, result = run(*common, *failing, f"algorithm={rule}")
            outcome = f"in {result.at_target.seconds:.1f} s" if result.at_target else "MISSED"
            print(f"{rule}, {fault} at step 100: target {outcome} (emulated). {result.reason}")


if __name__ == "__main__":
    main()
