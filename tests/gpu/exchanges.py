"""What a rank does in the tests of routes and codecs."""

from contextlib import closing

import torch
import torch.distributed as dist

from synclab.codecs import Codec, Layout
from synclab.routes.base import Place
from tests.gpu.ranks import make_route

DTYPES = [torch.float32, torch.bfloat16, torch.float16]
# Several chunks for every route, and more than one stretch for top-k.
LAYOUT = Layout(("matrix", "bias"), ((500, 601), (7,)))
LOSS_SCALES = [4.0, 2.0]


def connected(device, name, devices_a_node):
    route = make_route(name, -(-dist.get_world_size() // devices_a_node))
    route.connect(Place(device, dist.get_rank() // devices_a_node))
    return closing(route)


def whole_numbers(count, rank):
    """Small enough for every sum to be exact in every dtype."""
    return torch.randint(-8, 8, (count,), generator=torch.Generator().manual_seed(rank))


def gradient(rank, step):
    """The same numbers in every dtype."""
    generator = torch.Generator().manual_seed(100 * step + rank)
    return torch.randint(-128, 128, (LAYOUT.count,), generator=generator) / 64


def sums_and_gathers(device, name, devices_a_node):
    with connected(device, name, devices_a_node) as route:
        for dtype in DTYPES:
            for count in (1, 1001, LAYOUT.count):
                rows = torch.stack([whole_numbers(count, rank) for rank in range(route.workers)])
                flat = rows[dist.get_rank()].to(device, dtype)
                gathered = flat.new_empty(rows.shape)
                route.all_gather(flat, gathered)
                route.sum(flat)
                assert torch.equal(gathered.cpu(), rows.to(dtype)), (dtype, count)
                assert torch.equal(flat.cpu(), rows.sum(dim=0).to(dtype)), (dtype, count)


def averages(device, name, devices_a_node):
    """For each codec and dtype: the sum of the means that arrived, and the error that this rank keeps."""
    outcomes = {}
    with connected(device, name, devices_a_node) as route:
        for codec_name, kind in Codec.by_name.items():
            for dtype in DTYPES:
                codec, delivered = kind(), torch.zeros(LAYOUT.count)
                for step, scale in enumerate(LOSS_SCALES):
                    flat = (gradient(dist.get_rank(), step) * scale).to(device, dtype)
                    codec.average(flat, LAYOUT, route, torch.tensor(scale, device=device))
                    delivered += flat.cpu().float() / scale
                errors = codec.state_dict()["errors"].values()
                assert all(error.device == device and error.dtype == torch.float32 for error in errors)
                outcomes[codec_name, dtype] = delivered, torch.cat([each.flatten() for each in errors]).cpu()
    return outcomes


def overflows(device, codec_name):
    """Whether each of three means is finite, when the last rank overflows in the second."""
    codec, finite = Codec.by_name[codec_name](), []
    with connected(device, "native", 1) as route:
        for step in range(3):
            flat = gradient(dist.get_rank(), step).to(device)
            if step == 1 and dist.get_rank() == route.workers - 1:
                flat[5] = torch.inf
            codec.average(flat, LAYOUT, route, torch.ones((), device=device))
            finite.append(bool(flat.isfinite().all()))
    return finite
