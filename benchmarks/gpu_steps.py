"""On a 124M transformer: each algorithm's step beside stock DDP's, and each codec beside a copy."""

import gc
import time
from functools import partial

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

import synclab
from synclab import algorithms, routes
from synclab.codecs import Codec, Layout
from synclab.core.partial.blocks import WIDTH
from synclab.core.partial.quantiser import Quantiser
from synclab.lab.bench.stopwatch import side_by_side, wait_for
from synclab.lab.plain_tables import aligned
from synclab.lab.tasks.transformer import Transformer
from synclab.routes.base import Place

GPT2 = {"vocabulary_size": 50304, "window": 1024, "width": 768, "layers": 12, "heads": 12, "tied": True}
# Only for trying this file on a CPU.
TINY = {"vocabulary_size": 64, "window": 8, "width": 16, "layers": 1, "heads": 2, "tied": True}
BATCH = 8
STEPS = 16
ALONE = "alone"
ALGORITHMS = {
    "stock DDP": None,
    "GradientSync()": algorithms.GradientSync,
    **{
        f"GradientSync(codec={codec!r})": partial(algorithms.GradientSync, codec=codec)
        for codec in ("bf16", "int8", "int4", "topk", "powersgd")
    },
    "GradientSync(route='ring')": partial(algorithms.GradientSync, route="ring"),
    "BatchOrchestration()": partial(algorithms.BatchOrchestration, reduction="mean"),
    "ModelAveraging(every=16)": partial(algorithms.ModelAveraging, every=16),
    "ModelAveraging(every=16, overlap=True, codec='int8')": partial(
        algorithms.ModelAveraging, every=16, overlap=True, codec="int8"
    ),
    "PartialAveraging()": algorithms.PartialAveraging,
    "Auto()": algorithms.Auto,
    "Auto(lossy=True)": partial(algorithms.Auto, lossy=True),
    "MeanFusion()": algorithms.MeanFusion,
    "BackupWorkers(backups=0)": partial(algorithms.BackupWorkers, backups=0),
}


def model_on(device):
    torch.manual_seed(0)
    with device:
        return Transformer(**GPT2 if device.type == "cuda" else TINY)


def one_training(device, name):
    # Each step of backup workers passes the whole model through the host.
    return timed_training(device, ALGORITHMS[name], STEPS // 4 if "Backup" in name else STEPS)


def timed_training(device, make, steps=STEPS):
    """Seconds a step in the second of two epochs, and the peak of the GPU's memory.

    ``make`` gives the algorithm. None is stock DDP, and ``ALONE`` the bare model.
    """
    on_gpu = device.type == "cuda"
    gc.collect()
    # Whatever earlier trainings have left is not this one's.
    held = torch.cuda.memory_allocated(device) if on_gpu else 0
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    net = model_on(device)
    optimizer = torch.optim.AdamW(net.parameters(), 3e-4, fused=True)
    shape = dist.get_world_size() * BATCH * steps, net.positions.num_embeddings + 1
    rows = torch.randint(net.embedding.num_embeddings, shape)
    loader = DataLoader(rows, BATCH, sampler=DistributedSampler(rows), pin_memory=on_gpu)
    sync = synclab.attach(net, optimizer, make()) if callable(make) else None
    model = sync.model if sync else net
    if make is None:
        model = DistributedDataParallel(net)
    for _ in range(2):
        wait_for(device)
        start = time.perf_counter()
        for batch in sync.shard(loader) if sync else loader:
            tokens = batch.to(device, non_blocking=True)
            with torch.autocast(device.type, torch.bfloat16):
                loss = cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        wait_for(device)
    seconds = (time.perf_counter() - start) / steps
    if sync:
        sync.finish()
    assert loss.isfinite()
    return seconds, torch.cuda.max_memory_allocated(device) - held if on_gpu else 0


def steps(ranks):
    """A line for each algorithm, stock DDP first."""
    stock = None
    failures = []
    for name in ALGORITHMS:
        try:
            seconds, peak = map(max, zip(*ranks.run(one_training, name), strict=True))
        except (RuntimeError, EOFError, TimeoutError) as error:
            failures.append(f"{name} failed. {error}")
            continue
        stock = seconds if ALGORITHMS[name] is None else stock
        ratio = f", {seconds / stock:.2f}× DDP's" if stock else ""
        yield f"{name}: {1e3 * seconds:.1f} ms a step{ratio}; peak memory {peak / 1e9:.1f} GB"
    if failures:
        raise RuntimeError("\n".join(failures))


def codecs(device):
    """On one rank: an exchange is then its coding alone, with error feedback."""
    layout = Layout.of(dict(model_on(device).named_parameters()))
    route = routes.Native()
    route.connect(Place(device, 0))
    gradient, flat = torch.randn(2, layout.count, device=device)

    def exchange(codec):
        codec.average(flat.copy_(gradient), layout, route)

    def quantise(bits):
        rows = flat.copy_(gradient)[: len(flat) // WIDTH * WIDTH].view(-1, WIDTH)
        Quantiser(bits).sum(route, rows)

    calls = {name: partial(exchange, kind()) for name, kind in Codec.by_name.items()}
    calls |= {f"partial averaging, {bits} bits": partial(quantise, bits) for bits in (2, 4, 8)}
    seconds = side_by_side({"copy": partial(flat.copy_, gradient), **calls}, device)
    route.close()
    copy = seconds["copy"]
    net = {name: each - copy if name != "copy" else copy for name, each in seconds.items()}
    rows = [
        [name, f"{1e3 * each:.2f} ms", f"{flat.nbytes / each / 1e9:,.0f} GB/s", f"{each / copy:.1f}"]
        for name, each in net.items()
    ]
    return aligned([["", "time", "of gradient", "copies"], *rows])
