"""The whole rule of partial averaging in one function, with the symbols of ``PartialAveraging``'s docstring.

All replicas are in one process, ``every`` is fixed, and each matrix is boosted whole. The tests compare the
real implementation with it, and ``benchmarks/simulator.py`` trains with it.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim import Optimizer

from synclab.core.partial import boost, lead
from synclab.core.partial.blocks import WIDTH
from synclab.core.partial.observations import FASTEST_FORGETTING


@torch.no_grad()
def train(
    replicas: Sequence[tuple[nn.Module, Optimizer]],
    shares: Tensor,
    backward: Callable[[int, int], None],
    steps: int,
    every: int,
    lag: int = 1,
    rounded: Callable[[Tensor], Tensor] = lambda values: values,
) -> Tensor:
    """Train the replicas with partial averaging, and return the mean of their flattened weights.

    Args:
        replicas: Each replica's model and optimiser. The models start equal.
        shares: Each replica's weight w. They add up to 1.
        backward: ``backward(step, number)`` leaves that replica's gradient in its model.
        steps: The number of optimiser steps.
        every: The steps in which each weight is averaged once.
        lag: The steps for which an exchange travels.
        rounded: The quantiser Q, for a table with a row for each replica.
    """
    shapes = [parameter.shape for parameter in replicas[0][0].parameters()]
    sizes = [shape.numel() for shape in shapes]
    block = torch.cat([torch.arange(size) % WIDTH == 0 for size in sizes]).cumsum(0) - 1
    # A value is sent in the steps for which step % every is its turn.
    turn = block // math.ceil((int(block[-1]) + 1) / every)
    window = every * math.ceil(boost.LEAST_STEPS / every)
    theta = parameters_to_vector(replicas[0][0].parameters())
    # x, u and r have a row for each replica.
    x = theta.repeat(len(replicas), 1)
    u = torch.zeros_like(x)
    r = torch.zeros_like(x)
    usual_cosine = x.new_zeros(len(x))
    # B, D, and the first d of the current window.
    boosts, moves, first_means = torch.zeros(3, len(theta), dtype=theta.dtype)
    trust = [1.0] * len(sizes)
    # Moving sums of Σ w |q|² and |d|², whose ratio is k².
    squares = theta.new_zeros(2)
    in_flight: deque[tuple[int, Tensor, Tensor, float]] = deque()
    unreported: deque[Tensor] = deque()
    for step in range(steps):
        # Each optimiser steps from x, with a gradient that is taken ahead.
        last = u.clone()
        for number, (model, optimizer) in enumerate(replicas):
            vector_to_parameters(x[number] + lead.LEAD_SHARE * r[number], model.parameters())
            with torch.enable_grad():
                backward(step, number)
            vector_to_parameters(x[number].clone(), model.parameters())
            optimizer.step()
            u[number] = parameters_to_vector(model.parameters()) - x[number]
        x += u

        # Lead: estimate the momentum c, and from it the way r that the weights are about to go.
        cosine = cosine_similarity(u, last, eps=1e-30)
        usual_cosine.lerp_(cosine, 1 / min(max(step, 1), lead.MEMORY_STEPS))
        c = torch.minimum(usual_cosine, cosine).clamp(0, lead.MOST_MOMENTUM)[:, None]
        r = u * c * (1 - c ** (lag + every / 2)) / (1 - c)

        if len(in_flight) == lag:
            # Average, on arrival: each replica swaps what it sent for the mean.
            sent_at, q, d, k = in_flight.popleft()
            theta += d
            x += d - q
            moves += d
            if sent_at % window < every:
                first_means = first_means.where(turn != sent_at % every, d)

            # Boost each matrix whose last block has just completed a window.
            for number, part in enumerate(torch.arange(len(theta)).split(sizes)):
                rows = shapes[number][0] if shapes[number] else 1
                side = min(rows, len(part) // rows)
                if side >= boost.LEAST_SIDE and sent_at % window == window - every + turn[part[-1]]:
                    opposition = boost.OPPOSED - cosine_similarity(boosts[part], first_means[part], 0, 1e-30)
                    trust[number] = min(max(trust[number] - float(opposition), 0), 1)
                    mu = boost.MEMORY**window
                    boosts[part], peak = _flattened((mu * boosts[part] + moves[part]).view(rows, -1))
                    moves[part] = 0
                    gain = boost.GAIN * (1 - mu) * (k - 1 / k)
                    change = gain * trust[number] * peak * boosts[part]
                    theta[part] += change
                    x[:, part] += change

        # Average: send this step's fragment. An exchange's norms go out with a later one, so k lags behind.
        if len(unreported) == 2 * (lag + 1):
            squares = (1 - min(FASTEST_FORGETTING, 1 / every)) * squares + unreported.popleft()
        fragment = turn == step % every
        q = rounded((x + r - theta) * fragment) * fragment
        d = shares @ q
        k = math.sqrt(max(float(squares[0] / squares[1]), 1)) if squares[1] else 1.0
        in_flight.append((step, q, d, k))
        unreported.append(torch.stack([shares @ q.square().sum(1), d.square().sum()]))
    return shares @ x


def _flattened(matrix: Tensor) -> tuple[Tensor, float]:
    """F of the matrix, as a flat tensor, and the rule's p, which is 1 for a peaked spectrum."""
    left, singular, right = torch.linalg.svd(matrix, full_matrices=False)
    knee = boost.KNEE * singular.square().mean().clamp(min=1e-30)
    flat: Tensor = (left * singular / (1 + singular.square() / knee)) @ right
    of_noise = 1 / (1 + min(matrix.shape) / max(matrix.shape))
    flatness = singular.square().mean() ** 2 / singular.pow(4).mean().clamp(min=1e-36) / of_noise
    return flat.flatten(), min(max((boost.FLAT - float(flatness)) / (boost.FLAT - boost.PEAKED), 0), 1)
