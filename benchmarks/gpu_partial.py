"""Partial averaging on a GPU: its own work in a step of a 124M transformer, and its coders' bandwidth."""

from functools import partial
from unittest.mock import patch

import gpu_steps
import torch

from synclab.algorithms import PartialAveraging
from synclab.codecs import Int4, Int8
from synclab.core.partial.quantiser import Quantiser
from synclab.groups.base import ReplicaGroup
from synclab.lab.bench.stopwatch import side_by_side

# With every=None it sends as much as is worth its coding, as on a fast link.
RHYTHMS = {
    "as much as pays": {},
    "as much as pays, without offloading": {"offload": False},
    "every 16 steps in 2 bits": {"every": 16, "bits": 2},
    "every 16 steps in 2 bits, without offloading": {"every": 16, "bits": 2, "offload": False},
}
# The first of two epochs is not timed. In it, the plans settle and the pinned memory is allocated.
STEPS = 64
CODED_VALUES = {"cuda": 1 << 26, "cpu": 1 << 22}
CODERS = {
    "2 bits": Quantiser(2),
    "4 bits": Quantiser(4),
    "8 bits": Quantiser(8),
    "int4": Int4(),
    "int8": Int8(),
}


class OnAFastLink(PartialAveraging):
    def start(self):
        self.link = 1e9, 1e-4
        super().start()

    def after_step(self):
        super().after_step()
        if self.plan.blocks:
            self.last_every = self.plan.every


def training_with_a_twin(device, arguments):
    """One rank does all the work of one of two, and sends nothing. Also returns its last ``every``."""
    algorithm = OnAFastLink(**arguments)
    with patch.object(ReplicaGroup, "copies", 2):
        seconds, peak = gpu_steps.timed_training(device, lambda: algorithm, STEPS)
    return seconds, peak, algorithm.last_every


def fused_adamw_seconds(device):
    net = gpu_steps.model_on(device)
    for parameter in net.parameters():
        parameter.grad = torch.ones_like(parameter)
    return side_by_side({"step": torch.optim.AdamW(net.parameters(), fused=True).step}, device)["step"]


def own_work(ranks):
    """On one rank."""
    (adamw,) = ranks.run(fused_adamw_seconds)
    ((alone, _),) = ranks.run(gpu_steps.timed_training, gpu_steps.ALONE)
    ((ddp, ddps_peak),) = ranks.run(gpu_steps.timed_training, None)
    yield f"A step: {1e3 * alone:.1f} ms alone, {1e3 * ddp:.1f} ms under DDP"
    yield f"A fused AdamW step: {1e3 * adamw:.2f} ms"
    for name, arguments in RHYTHMS.items():
        ((seconds, peak, every),) = ranks.run(training_with_a_twin, arguments)
        memory = f"; memory {peak / ddps_peak:.3f}× DDP's (limit 1.05)" if ddps_peak else ""
        yield (
            f"{name}: averaged once in {every:.0f} steps; "
            f"own work {(seconds - alone) / adamw:.2f} fused AdamW steps (limit 1); "
            f"step {seconds / ddp:.2f}× DDP's (limit 1.1){memory}"
        )


def coder_rates(device):
    """The bytes that each call must move, over its time."""
    count = CODED_VALUES[device.type]
    values, error, result = torch.randn(3, count, device=device)
    calls = {"copy": (partial(result.copy_, values), 8 * count)}
    for name, coder in CODERS.items():
        payload = torch.empty(coder.encoded_bytes(count), dtype=torch.uint8, device=device)
        encode = getattr(coder, "encode_with_error", coder.encode)
        calls[f"{name}, encoding"] = partial(encode, values, payload, error), 12 * count + len(payload)
        calls[f"{name}, decoding"] = partial(coder.decode, payload, result), 4 * count + len(payload)
    seconds = side_by_side({name: call for name, (call, _) in calls.items()}, device)
    return {name: nbytes / seconds[name] for name, (_, nbytes) in calls.items()}


def coders(ranks):
    (rates,) = ranks.run(coder_rates)
    copy = rates.pop("copy")
    yield f"A copy moves {copy / 1e9:,.0f} GB/s. On a GPU, each coder is to reach half of that."
    for name, rate in rates.items():
        yield f"{name}: {rate / copy:.2f} of a copy's bandwidth"
