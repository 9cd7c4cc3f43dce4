"""examples/lora.py from its launch to the saved model: on one node, under DDP and under Auto(lossy=True).

    python benchmarks/fine_tune.py [one] [ddp] [auto] [the example's options]

Two emulated nodes at 50 Mbit/s have one core each. The second works at half speed: its passes sleep for as
long as they compute. The first node alone takes both nodes' samples in each step.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "lora.py"
CONTENDERS = {
    "one": (1, ["--algorithm", "ddp", "--batch-size", "12"]),
    "ddp": (2, ["--algorithm", "ddp"]),
    "auto": (2, ["--algorithm", "auto"]),
}


def halve_speed():
    """Layer by layer, so that DDP still overlaps its exchange with the backward pass."""
    import peft
    import torch

    last = [0.0]

    def begin(*_):
        last[0] = time.thread_time()

    def stretch(*_):
        time.sleep(time.thread_time() - last[0])
        begin()

    def slowed(*arguments, build=peft.get_peft_model):
        model = build(*arguments)
        model.register_forward_pre_hook(begin)
        model.register_forward_hook(stretch)
        for parameter in filter(lambda each: each.requires_grad, model.parameters()):
            parameter.register_hook(stretch)
        return model

    assert torch.get_num_threads() == 1
    peft.get_peft_model = slowed


def race(names, options):
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    print("| | seconds | held-out loss | perplexity | bytes from the busiest node |")
    for name in names:
        nodes, own = CONTENDERS[name]
        cluster = f"cluster.nodes={nodes}", "cluster.network.bandwidth=50Mbps"
        with tempfile.TemporaryDirectory() as folder:
            script = [Path(__file__).resolve(), "--model", model, "--out", folder, *own, *options]
            began = time.monotonic()
            command = [Path(sys.executable).with_name("synclab"), "launch", *cluster, *script]
            done = subprocess.run(
                command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
            )
            seconds = time.monotonic() - began
        if done.returncode:
            sys.exit(done.stderr)
        loss, perplexity = re.search(r"held-out loss (\S+), perplexity (\S+);", done.stdout).groups()
        sent = max((int(n.replace(",", "")) for n in re.findall(r"eth0 +([\d,]+)", done.stderr)), default=0)
        print(f"| {name} | {seconds:.1f} | {loss} | {perplexity} | {sent / 1e6:.1f} MB |", flush=True)
        print(*re.findall(r"^(?:synclab|  [A-Z]).*", done.stdout, re.MULTILINE), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    if "RANK" not in os.environ:
        chosen = [word for word in sys.argv[1:] if word in CONTENDERS]
        race(chosen or CONTENDERS, [word for word in sys.argv[1:] if word not in CONTENDERS])
    else:
        if os.environ["RANK"] == "1":
            halve_speed()
        runpy.run_path(str(EXAMPLE), run_name="__main__")
