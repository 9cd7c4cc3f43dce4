"""Readings of mean fusion's "sampling", with four workers in one process: python benchmarks/sampling.py

It prints each reading's best validation perplexity over DDP's. All send as many values. The seeds are none
that the results report.
"""

import argparse
import copy
import math
import random
import statistics
from functools import cache

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.components import build
from synclab.lab.config.sweep import expand

WORKERS = 4
PERIOD = 4
STEPS_TO_A_SCORE = 25
ALL = slice(None)


def at_random(_step, _worker, _count):
    return ALL if random.random() < 1 / PERIOD else None


def in_turn(step, worker, _count):
    return ALL if (step + worker) % PERIOD == 0 else None


def together(step, _worker, _count):
    return ALL if step % PERIOD == 0 else None


def some_parameters(_step, _worker, count):
    return (torch.rand(count) < 1 / PERIOD).nonzero()[:, 0]


# What a worker sends after a step, and how many of the newest copies the interaction node averages.
READINGS = {
    "at random": (at_random, WORKERS),
    "in turn": (in_turn, WORKERS),
    "together": (together, WORKERS),
    "parameters": (some_parameters, WORKERS),
    "at random, newest half": (at_random, WORKERS // 2),
    "in turn, newest half": (in_turn, WORKERS // 2),
}


@cache
def task_and_data(name):
    (run,) = expand(Catalogue(), {"task": [name]})
    data = build(run.spec.task.data, "task.data")
    data.prepare_data()
    return run.spec.task, data


class Replica:
    def __init__(self, model, task):
        self._model = copy.deepcopy(model)
        self._task = task
        self.weights = parameters_to_vector(self._model.parameters()).detach()
        # The parameters become views of it.
        vector_to_parameters(self.weights, self._model.parameters())
        self._optimizer = torch.optim.Adam(self._model.parameters(), task.model["lr"], fused=True)

    def loss(self, tokens, following):
        return cross_entropy(self._model(tokens).flatten(0, 1), following.flatten())

    def step(self, batch):
        self._optimizer.zero_grad()
        self.loss(*batch).backward()
        clip_grad_norm_(self._model.parameters(), self._task.model["clip"])
        self._optimizer.step()


def fused_models(replicas, batches, sampled, newest):
    """After each step of the cluster. An answer arrives one step late, and keeps what was learnt since."""
    copies = torch.stack([each.weights for each in replicas])
    senders = list(range(WORKERS))
    answers = {}
    for step, batch in enumerate(batches):
        for worker, replica in enumerate(replicas):
            replica.step([part.chunk(WORKERS)[worker] for part in batch])
            if worker in answers:
                sent, change = answers.pop(worker)
                replica.weights[sent] += change
            if (sent := sampled(step, worker, copies.shape[1])) is not None:
                copies[worker, sent] = replica.weights[sent]
                senders = [*(each for each in senders if each != worker), worker]
                answers[worker] = sent, copies[senders[-newest:]].mean(0)[sent] - copies[worker, sent]
        yield lambda senders=senders: copies[senders[-newest:]].mean(0)


def synchronous_models(replica, batches):
    for batch in batches:
        replica.step(batch)
        yield lambda: replica.weights


def best_perplexity(reading, name, seed):
    task, data = task_and_data(name)
    torch.manual_seed(seed)
    random.seed(seed)
    model = build(task.model, "task.model")
    train = data._splits["train"]
    order = torch.cat([torch.randperm(len(train)) for _ in range(task.epochs)])
    batches = (train[rows] for rows in order.split(WORKERS * data.batch_size))
    scorer, *replicas = (Replica(model, task) for _ in range(1 + WORKERS))
    if reading is None:
        models = synchronous_models(replicas[0], batches)
    else:
        models = fused_models(replicas, batches, *READINGS[reading])
    losses = []
    for step, weights in enumerate(models, start=1):
        if step % STEPS_TO_A_SCORE == 0:
            with torch.no_grad():
                scorer.weights.copy_(weights())
                losses.append(float(scorer.loss(*data._splits["val"].tensors)))
    return math.exp(min(losses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["ptb_word", "kjv_char"])
    parser.add_argument("--readings", nargs="+", choices=READINGS, default=list(READINGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    measured = cache(best_perplexity)
    print(f"| reading | {' | '.join(given.tasks)} |")
    for reading in given.readings:
        cells = []
        for task in given.tasks:
            over = [measured(reading, task, seed) / measured(None, task, seed) - 1 for seed in given.seeds]
            cells.append(f"{statistics.median(over):+.1%} ({min(over):+.1%} to {max(over):+.1%})")
        print(f"| {reading} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
