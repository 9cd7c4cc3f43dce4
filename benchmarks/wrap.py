"""The scripts of examples/unchanged on two emulated nodes: stock, wrapped, and rewritten for synclab.

    python benchmarks/wrap.py [NAME ...] [--seeds N] [--steps N] [--slow-rank]

The stock run has a fast link, and its step sets the link of the others to R = 50. `explicit` is the same
script with synclab's integration put in. Times are from the first optimiser step to the end of the process.
`llamafactory` needs an environment that has it.

With --slow-rank the link is fast, and rank 1 takes three times as long for each pass. It compares the step
under `synclab wrap` with that of perfect balance.
"""

import argparse
import atexit
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from itertools import pairwise
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "unchanged"
SYNCLAB = Path(sys.executable).with_name("synclab")
TRAINERS = {
    "trl_sft": ("trl", "SFTTrainer"),
    "trl_dpo": ("trl", "DPOTrainer"),
    "trl_grpo": ("trl", "GRPOTrainer"),
    "sentence_embeddings": ("sentence_transformers", "SentenceTransformerTrainer"),
    "llamafactory": ("llamafactory.train.sft.workflow", "CustomSeq2SeqTrainer"),
}
NAMES = [*list(TRAINERS)[:-1], "accelerate_loop", "lightning_script"]
# What a user would change in accelerate_loop.py.
WITH_ATTACH = {
    "model, optimizer, loader = accelerator.prepare(model, optimizer, loader)": (
        "import synclab\n"
        "optimizer = accelerator.prepare(optimizer)\n"
        "sync = synclab.attach(model, optimizer, synclab.algorithms.Auto(lossy=True))\n"
        "model, loader = sync.model, sync.shard(loader)"
    ),
    "accelerator.wait_for_everyone()": "sync.finish()",
}
SLOWNESS = 50
FAST = 1e10


def put_door_in(name):
    import synclab

    if name == "lightning_script":
        import lightning

        stock = lightning.Trainer
        lightning.Trainer = lambda **flags: stock(**flags | {"strategy": synclab.AutoStrategy(lossy=True)})
    elif name in TRAINERS:
        module = import_module(TRAINERS[name][0])
        title = TRAINERS[name][1]

        class Explicit(synclab.hf.Trainer, getattr(module, title)):
            def __init__(self, *arguments, **keywords):
                super().__init__(*arguments, algorithm=synclab.algorithms.Auto(lossy=True), **keywords)

        setattr(module, title, Explicit)


def slow_down():
    """All of a pass, layer by layer, so that DDP still overlaps its exchange with the backward pass."""
    import transformers

    last = [0.0]

    def begin(*_):
        last[0] = time.thread_time()

    def stretch(*_):
        time.sleep(2 * (time.thread_time() - last[0]))
        begin()

    def slowed(model, *arguments, build=transformers.LlamaForCausalLM.__init__, **keywords):
        build(model, *arguments, **keywords)
        model.register_forward_pre_hook(begin)
        model.register_forward_hook(stretch)

        def hook_parameters(*_):
            once.remove()
            for parameter in model.parameters():
                parameter.register_hook(stretch)

        once = model.register_forward_pre_hook(hook_parameters)

    transformers.LlamaForCausalLM.__init__ = slowed


def as_a_rank():
    from torch.optim.optimizer import register_optimizer_step_post_hook

    name, way, steps, seed = sys.argv[1:]
    ends = []
    sizes = []

    def note_step(optimizer, *_):
        ends.append(time.monotonic())
        sizes[:] = [sum(each.numel() for group in optimizer.param_groups for each in group["params"])]

    register_optimizer_step_post_hook(note_step)

    @atexit.register
    def report():
        gaps = [later - earlier for earlier, later in pairwise(ends)]
        step = statistics.mean(gaps[len(gaps) // 2 :])
        print(f"\nstep {step} s, {time.monotonic() - ends[0]} s in all, {sizes[0]} weights", flush=True)

    sys.path.insert(0, str(EXAMPLES))
    if way == "explicit":
        put_door_in(name)
    if way == "slow" and os.environ["RANK"] == "1":
        slow_down()
    if name == "llamafactory":
        changes = [f"max_steps={steps}", f"warmup_steps={int(steps) // 10}", f"seed={seed}"]
        sys.argv[1:] = [str(EXAMPLES / "llamafactory.yaml"), *changes]
        import_module("llamafactory.train.tuner").run_exp()
        return
    script = EXAMPLES / f"{name}.py"
    if way == "explicit" and name == "accelerate_loop":
        text = script.read_text(encoding="utf-8")
        for old, new in WITH_ATTACH.items():
            assert old in text
            text = text.replace(old, new)
        script = Path(f"attached{os.environ['RANK']}.py")
        script.write_text(text, encoding="utf-8")
    sys.argv[1:] = ["--steps", steps, "--seed", seed]
    runpy.run_path(str(script), run_name="__main__")


def launched(name, way, steps, seed, bits_a_second, wrap=()):
    """The held-out loss, the step, the whole time, and the number of weights."""
    cluster = "cluster.nodes=2", f"cluster.network.bandwidth={bits_a_second / 1e6:.3f}Mbps"
    command = [*wrap, SYNCLAB, "launch", *cluster, Path(__file__).resolve(), name, way, str(steps), str(seed)]
    variables = os.environ | {"HF_DATASETS_CACHE": "datasets_cache"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=variables)
    if done.returncode or os.environ.get("VERBOSE"):
        print(done.stdout)
    done.check_returncode()
    loss = float(re.findall(r"(?:held-out loss|eval_loss +=) +([\d.]+)", done.stdout)[-1])
    reports = re.findall(r"step (\S+) s, (\S+) s in all, (\d+) weights", done.stdout)
    return loss, *(max(map(float, column)) for column in zip(*reports, strict=True))


def on_a_slow_link(name, steps, seeds):
    rows = []
    for seed in range(seeds):
        loss, step, _, weights = launched(name, "stock", steps, seed, FAST)
        link = 32 * weights / (SLOWNESS * step)
        wrapped = launched(name, "stock", steps, seed, link, [SYNCLAB, "wrap", "--lossy"])
        explicit = launched(name, "explicit", steps, seed, link)
        rows.append(
            [loss, wrapped[0] / loss - 1, explicit[0] / loss - 1, wrapped[2] / explicit[2], wrapped[1] / step]
        )
        print(f"{name}, seed {seed}: {rows[-1]}", file=sys.stderr, flush=True)
    medians = map(statistics.median, zip(*rows, strict=True))
    print("| {} | {:.3f} | {:+.1%} | {:+.1%} | {:.2f} | {:.2f} |".format(name, *medians), flush=True)


def with_a_slow_rank(name, steps):
    equal, unequal = (launched(name, way, steps, 0, FAST)[1] for way in ("stock", "slow"))
    # The slow rank adds two passes to a step. With shares of 3 to 1, it would add half of one.
    balanced = equal + (unequal - equal) / 4
    print(f"stock: {1000 * unequal:.0f} ms; balanced: {1000 * balanced:.0f} ms")
    for options in ([], ["--lossy"]):
        step = launched(name, "slow", steps, 0, FAST, [SYNCLAB, "wrap", *options])[1]
        print("wrap", *options, f"{1000 * step:.0f} ms, {balanced / step:.0%} of the balanced speed")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*NAMES, "llamafactory"]))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--slow-rank", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run([sys.executable, EXAMPLES / "prepare.py"], check=True, capture_output=True)
        if options.slow_rank:
            with_a_slow_rank("trl_sft", options.steps)
            return
        print("| | stock loss | wrap | explicit | time of the explicit one's | step of the stock's |")
        for name in options.names or NAMES:
            on_a_slow_link(name, options.steps, options.seeds)


if __name__ == "__main__":
    as_a_rank() if "RANK" in os.environ else main()
