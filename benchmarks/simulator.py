"""Whole trainings under a sync rule, with all workers in one process: for trying rules before building them.

It prints each rule's final validation loss over DDP's. The tasks and seeds are none that the results report.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product

import torch
from simulated_rules import BETA, DECAY, RULES
from torch.nn.functional import cross_entropy

from synclab.lab.tasks.classifiers import ResNet
from synclab.lab.tasks.images import FashionMNIST
from synclab.lab.tasks.language import LSTMLanguageModel
from synclab.lab.tasks.parts import rate_factor
from synclab.lab.tasks.texts import PennTreebank
from synclab.lab.tasks.transformer import Transformer

CHARACTERS = partial(PennTreebank, "character", 50, 32, 8, 2_000_000, 16_384)
WORDS = partial(PennTreebank, "word", 1000, 16, 8, None, 16_384)
# The data, the model, its rate, and whether it trains with clipped AdamW or with SGD and momentum.
TASKS = {
    "characters": (CHARACTERS, partial(Transformer, 50, 32, 64, 2, 4), 0.01, True),
    "words": (WORDS, partial(Transformer, 1000, 16, 48, 2, 4, tied=True), 0.01, True),
    "lstm": (CHARACTERS, partial(LSTMLanguageModel, 50, 32, 128), 0.02, True),
    "resnet": (FashionMNIST, partial(ResNet, [16, 32], 4), 0.1, False),
}
# As devices of speeds 1, 1, ½ and ¼ share a batch of 32.
SIZES = (12, 11, 6, 3)


@cache
def splits(make_data):
    data = make_data()
    data.prepare_data()
    if isinstance(data, FashionMNIST):
        loaded = data.load()
        return [((loaded[key][0] - data.mean) / data.deviation, loaded[key][1]) for key in ("train", "val")]
    return [data._splits[key].tensors for key in ("train", "val")]


class Run:
    def __init__(self, task, seed, steps):
        make_data, make_model, self._rate, self._adam = TASKS[task]
        self._train, self._validation = splits(make_data)
        torch.manual_seed(seed)
        self._model, self.steps, self.workers = make_model(), steps, len(SIZES)
        self._sizes = [size * (1 if self._adam else 2) for size in SIZES]
        self.shares = torch.tensor(SIZES) / sum(SIZES)
        self._parameters = list(self._model.parameters())
        self._flat = torch.nn.utils.parameters_to_vector(self._parameters).detach()
        # The parameters become views of it.
        torch.nn.utils.vector_to_parameters(self._flat, self._parameters)
        self.first = self._flat.clone()
        count, needed = len(self._train[0]), steps * sum(self._sizes)
        self._order = torch.cat([torch.randperm(count) for _ in range(needed // count + 1)])

    def rows(self, step):
        return self._order[step * sum(self._sizes) :][: sum(self._sizes)]

    def gradient(self, weights, rows):
        self._flat.copy_(weights)
        with torch.enable_grad():
            loss = self._loss(*(part[rows] for part in self._train))
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, self._parameters)])

    def gradients(self, replicas, step):
        return torch.stack(list(map(self.gradient, replicas, self.rows(step).split(self._sizes))))

    def clipped(self, gradients):
        return gradients / gradients.norm(dim=-1, keepdim=True).clamp(min=1) if self._adam else gradients

    def optimizer(self, weights):
        if self._adam:
            return torch.optim.AdamW([weights], betas=(BETA, DECAY), weight_decay=0.1, fused=True)
        return torch.optim.SGD([weights], momentum=BETA, weight_decay=5e-4, fused=True)

    def step(self, optimizer, gradient, step):
        (group,) = optimizer.param_groups
        group["params"][0].grad, group["lr"] = gradient, self._rate * rate_factor(step, self.steps, 0.1)
        optimizer.step()

    def score(self, weights):
        self._flat.copy_(weights)
        self._model.eval()
        batches = zip(*(part.split(128) for part in self._validation), strict=True)
        return sum(float(self._loss(*batch)) * len(batch[0]) for batch in batches) / len(self._validation[0])

    def _loss(self, inputs, targets):
        return cross_entropy(self._model(inputs).flatten(0, -2), targets.flatten())


@torch.no_grad()
def final_loss(steps, case):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rule, task, seed = case
    run = Run(task, seed, steps)
    return run.score(RULES[rule](run))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100])
    parser.add_argument("--steps", type=int, default=400)
    given = parser.parse_args()
    rules = list(dict.fromkeys(["DDP", *given.rules]))
    print(f"| rule | {' | '.join(given.tasks)} |")
    with ProcessPoolExecutor() as pool:
        losses = pool.map(partial(final_loss, given.steps), product(rules, given.tasks, given.seeds))
        for rule in rules:
            row = [statistics.mean(next(losses) for _ in given.seeds) for _ in given.tasks]
            if rule == "DDP":
                of_ddp, cells = row, [f"{loss:.3f}" for loss in row]
            else:
                cells = [f"{loss - first:+.3f}" for loss, first in zip(row, of_ddp, strict=True)]
            print(f"| {rule} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
