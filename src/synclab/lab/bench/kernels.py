"""``synclab bench --kernels``: times the convolution, a LeNet-5 step and the int8 codec on one device.

It needs nothing of the lab extra, so that it runs on any GPU machine.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor, nn

from synclab.codecs import Int8
from synclab.kernels.availability import triton_unavailable_reason
from synclab.kernels.conv import LOCAL_GRADIENTS, input_gradient
from synclab.lab.bench.stopwatch import Call, side_by_side, without_launches
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.plain_tables import aligned, as_csv
from synclab.lab.tasks.lenet import LeNet

KERNELS_FORMAT = 1
BATCHES = (1, 16, 64, 256)
# Far more than any cache holds.
QUANTISED_FLOATS = {"cpu": 1 << 24, "cuda": 1 << 26}
_NO_GPU = "needs an NVIDIA GPU"


@dataclass(frozen=True)
class Row:
    """One timing: the implementation ``form`` on the input ``case``, or the reason why it was ``skipped``.

    ``ratio`` is its time over PyTorch's, or for the quantiser its fraction of the memory bandwidth.
    """

    table: str
    case: str
    form: str
    seconds: float | None = None
    ratio: float | None = None
    skipped: str = ""


def bench_kernels(device_name: str | None, out: Path) -> str:
    """Run the benchmarks, write their rows to ``out`` as CSV, and return them as text tables."""
    if device_name == "cuda" and not torch.cuda.is_available():
        raise UsageError("PyTorch sees no CUDA device here. Use --device cpu.")
    device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
    threads = torch.get_num_threads()
    tuned = torch.backends.cudnn.benchmark
    # One thread, as a rank has. cuDNN may tune itself, as the kernels do.
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    try:
        rows = [*_time_local_gradients(device), *_time_steps(device), *_time_quantiser(device)]
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.benchmark = tuned

    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else "one CPU thread"
    common = {"device": machine, "timing": "measured", "format": KERNELS_FORMAT}
    write_text(out, as_csv([asdict(row) | common for row in rows]))

    no_triton_reason = triton_unavailable_reason(device)
    forms = f"their PyTorch forms (a kernel {no_triton_reason})" if no_triton_reason else "Triton kernels"
    title = f"Kernels on {machine}, fp32, PyTorch {torch.__version__}; measured. Pull and push are {forms}."
    tables = [_table(name, list(table_rows)) for name, table_rows in groupby(rows, key=lambda row: row.table)]
    return "\n\n".join([title, *tables, f"Rows: {out}"])


def _time_local_gradients(device: torch.device) -> list[Row]:
    """Time the input gradient of LeNet's convolutions: PyTorch's, pulled and pushed."""
    called = []
    replayed = []
    for name, layer, size in _lenet_layers(device):
        for batch in BATCHES:
            maps = torch.randn(batch, layer.in_channels, *size, device=device)
            gradient = torch.randn_like(layer(maps))
            weight = layer.weight.detach()
            geometry = layer.stride, layer.padding
            torch_arguments = (*geometry, (1, 1), False, (0, 0), 1, (True, False, False))
            calls: dict[str, Call] = {
                "torch": partial(
                    torch.ops.aten.convolution_backward, gradient, maps, weight, None, *torch_arguments
                )
            }
            for way in LOCAL_GRADIENTS:
                calls[way] = partial(input_gradient, way, gradient, weight, size, *geometry)  # type: ignore[arg-type]
            case = f"{name}, batch {batch}"
            called += _rows_relative_to_torch("local gradient", case, side_by_side(calls, device))
            if device.type == "cuda":
                replayed += _rows_relative_to_torch(
                    "local gradient, GPU time", case, without_launches(calls, device)
                )
    return called + replayed


def _lenet_layers(device: torch.device) -> Iterator[tuple[str, nn.Conv2d, tuple[int, int]]]:
    """Yield LeNet's convolutions, each with its name in LeCun's paper and the size of its input."""
    maps = torch.zeros(1, 1, 28, 28, device=device)
    names = iter(("C1", "C3"))
    for layer in LeNet().network.to(device).children():
        if isinstance(layer, nn.Conv2d):
            yield next(names), layer, (maps.shape[2], maps.shape[3])
        maps = layer(maps)


def _time_steps(device: torch.device) -> Iterator[Row]:
    """Time LeNet's forward pass, backward pass and SGD update, without Lightning's loop."""
    table = "LeNet-5 step"
    ways = ("torch", *LOCAL_GRADIENTS)
    for size in (1, 64):
        batch = torch.randn(size, 1, 28, 28, device=device), torch.randint(10, (size,), device=device)
        calls: dict[str, Call] = {}
        for way in ways:
            module = LeNet("sgd", local_gradient=way).to(device)
            calls[way] = partial(_eager_step, module, module.configure_optimizers(), *batch)
        if size == 1 and device.type == "cuda":
            for way in ways:
                module = LeNet("sgd", local_gradient=way).to(device)
                calls[f"{way}, graphed"] = partial(module.graphed_step(module.configure_optimizers()), *batch)
        yield from _rows_relative_to_torch(table, f"batch {size}", side_by_side(calls, device))
        if size == 1 and device.type != "cuda":
            yield from (Row(table, "batch 1", f"{way}, graphed", skipped=_NO_GPU) for way in ways)


def _eager_step(module: LeNet, optimizer: torch.optim.Optimizer, images: Tensor, labels: Tensor) -> None:
    optimizer.zero_grad()
    module.loss(images, labels).backward()
    optimizer.step()


def _time_quantiser(device: torch.device) -> Iterator[Row]:
    """Time int8 encoding with error feedback against a plain copy, which shows the memory bandwidth."""
    codec = Int8()
    count = QUANTISED_FLOATS[device.type]
    no_triton_reason = triton_unavailable_reason(device)
    values, error, copy = torch.randn(3, count, device=device)
    payload = torch.empty(codec.encoded_bytes(count), dtype=torch.uint8, device=device)
    form = "unfused" if no_triton_reason else "fused"
    calls: dict[str, Call] = {
        "copy": partial(copy.copy_, values),
        form: partial(codec.encode_with_error, values, payload, error),
    }
    # The least that each must move: a copy reads and writes; quantising also reads the error.
    moved = {"copy": 2 * values.nbytes, form: 3 * values.nbytes + payload.nbytes}
    seconds = side_by_side(calls, device)
    bandwidth = moved["copy"] / seconds["copy"]
    table = "int8 with error feedback"
    case = f"{count:,} floats, copied at {bandwidth / 1e9:.1f} GB/s"
    for name in calls:
        yield Row(table, case, name, seconds[name], moved[name] / seconds[name] / bandwidth)
    if no_triton_reason:
        yield Row(table, case, "fused", skipped=no_triton_reason)


def _rows_relative_to_torch(table: str, case: str, seconds: dict[str, float]) -> list[Row]:
    return [Row(table, case, form, time, time / seconds["torch"]) for form, time in seconds.items()]


def _table(name: str, rows: list[Row]) -> str:
    """Format rows as a text table, with a line for each case and a column for each form."""
    timed = {(row.case, row.form): row for row in rows if not row.skipped}
    cases = list(dict.fromkeys(case for case, _ in timed))
    forms = list(dict.fromkeys(form for _, form in timed))
    ratio = "{:.2f}×" if "torch" in forms else "{:.0%} of bandwidth"

    def cell(row: Row | None) -> str:
        return f"{row.seconds * 1e6:,.1f} µs ({ratio.format(row.ratio)})" if row and row.seconds else ""

    cells = [[name, *forms]]
    for case in cases:
        cells.append([case, *(cell(timed.get((case, form))) for form in forms)])
    return "\n".join(aligned(cells) + [f"skipped {row.form}: {row.skipped}" for row in rows if row.skipped])
