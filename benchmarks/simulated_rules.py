"""Sync rules for simulator.py, on flat weights with a row for each worker. Each returns the final model."""

import torch
from torch.nn.functional import pad

BLOCK, BETA, DECAY = 64, 0.9, 0.95
SPACING = {1: 1.596, 2: 0.996, 3: 0.586, 4: 0.335}


def ddp(run, lead=0.0):
    weights, before = run.first.clone(), run.first.clone()
    optimizer = run.optimizer(weights)
    for step in range(run.steps):
        gradient = run.gradient(weights + lead * (weights - before), run.rows(step))
        before.copy_(weights)
        run.step(optimizer, run.clipped(gradient), step)
    return weights


def rounds(run, every):
    """Exact, and waited for."""
    replicas = run.first.repeat(run.workers, 1)
    optimizer = run.optimizer(replicas)
    for step in range(run.steps):
        run.step(optimizer, run.clipped(run.gradients(replicas, step)), step)
        if (step + 1) % every == 0:
            replicas[:] = run.shares @ replicas
    return run.shares @ replicas


def replay(run):
    """The true optimiser sees the exact mean a step late. Meanwhile each worker guesses, from its own."""
    weights, guesses = run.first.clone(), run.first.repeat(run.workers, 1)
    true, guessing = run.optimizer(weights), run.optimizer(guesses)
    for step in range(run.steps):
        gradients = run.gradients(guesses, step)
        guesses[:] = weights
        for key, value in true.state[weights].items():
            guessing.state[guesses][key].copy_(value)
        run.step(true, run.clipped(run.shares @ gradients), step)
        run.step(guessing, run.clipped(gradients), step)
    return weights


def rounded(blocks, bits):
    spacing = SPACING[bits] * blocks.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-20)
    levels = (blocks / spacing).floor().clamp(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) + 0.5
    return levels * (levels * blocks).sum(-1, keepdim=True) / levels.square().sum(-1, keepdim=True)


def partial(run, slowness, bits, lead=BETA, resting_point=True, moments=True):
    """PartialAveraging, on a link that carries 26 / ``slowness`` bits for each value in a step."""
    size, workers, shares = len(run.first), run.workers, run.shares[:, None, None]
    blocks = -(-size // BLOCK)
    count = min(blocks, int(blocks * 26 / slowness / (bits + 0.5)))
    every, beta = blocks / count, BETA * resting_point
    remaining = beta * (1 - beta**every) / (every * (1 - beta))
    theta = pad(run.first, (0, blocks * BLOCK - size)).view(blocks, BLOCK)
    replicas, places = theta.repeat(workers, 1, 1), torch.arange(count)
    last_step, owed, owners = (
        torch.zeros_like(replicas),
        torch.zeros_like(replicas),
        places * workers // count,
    )
    optimizer, arriving, mean_square, own_square = run.optimizer(replicas), None, 0, 0
    for step in range(run.steps):
        ahead = torch.add(replicas, last_step, alpha=lead).flatten(1)[:, :size]
        gradients = pad(run.clipped(run.gradients(ahead, step)), (0, blocks * BLOCK - size)).view_as(replicas)
        before = replicas.clone()
        run.step(optimizer, gradients, step)
        squares = optimizer.state[replicas].get("exp_avg_sq") if moments else None
        if squares is not None:
            mean_square = 0.8 * mean_square + (shares * gradients).sum(0).square().sum()
            own_square = 0.8 * own_square + (shares * gradients).square().sum()
            counted = (shares * mean_square / own_square * (1 + (every - 1) / 20)).clamp(max=1)
            squares.addcmul_(gradients * (counted - 1), gradients, value=1 - DECAY)
        torch.sub(replicas.add_(owed), before, out=last_step)
        owed *= beta
        if arriving is not None:
            sent, mean, shift, sent_squares = arriving
            theta[sent] += mean
            replicas[:, sent] += (1 - beta * remaining) * shift
            last_step[:, sent] += (1 - beta) * remaining * shift
            owed[:, sent] += beta * (1 - beta) * remaining * shift
            if squares is not None:
                now = squares[:, sent].mean(-1, keepdim=True).clamp(min=1e-30)
                wanted = now + DECAY * ((shares * sent_squares).sum(0) - sent_squares)
                squares[:, sent] = squares[:, sent] / now * wanted.clamp(min=0)
        sent = (step * count + places) % blocks
        offers = replicas[:, sent] + beta / (1 - beta) * last_step[:, sent] - theta[sent]
        # Each block is summed by one worker, who rounds the sum, and keeps what that loses.
        taken = rounded(offers, bits)
        taken[owners, places] = offers[owners, places]
        mean = rounded(exact := (shares * taken).sum(0), bits)
        taken[owners, places] -= (exact - mean) / run.shares[owners, None]
        arriving = (
            sent,
            mean,
            mean - taken,
            None if squares is None else squares[:, sent].mean(-1, keepdim=True),
        )
    return (shares * replicas).sum(0).flatten()[:size]


RULES = {
    "DDP": ddp,
    "DDP with the lead": lambda run: ddp(run, BETA),
    "exact rounds of 1": lambda run: rounds(run, 1),
    "exact rounds of 8": lambda run: rounds(run, 8),
    "exact replay of 1": replay,
    "partial, R = 5": lambda run: partial(run, 5, 4),
    "partial, R = 50": lambda run: partial(run, 50, 2),
    "in 4 bits": lambda run: partial(run, 50, 4),
    "without the lead": lambda run: partial(run, 50, 2, lead=0),
    "averaging x in place of z": lambda run: partial(run, 50, 2, resting_point=False),
    "with Adam's moments left alone": lambda run: partial(run, 50, 2, moments=False),
    "partial, R = 200": lambda run: partial(run, 200, 2),
}
