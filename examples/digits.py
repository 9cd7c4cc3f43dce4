"""The data and the model that the loops in this folder share."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

_pixels, _labels = map(torch.tensor, load_digits(return_X_y=True))
_pixels = _pixels.float() / 16


def classifier() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))


def training_loader(batch_size: int) -> DataLoader:
    return DataLoader(TensorDataset(_pixels[:1536], _labels[:1536]), batch_size, shuffle=True)


@torch.no_grad()
def held_out_accuracy(model: nn.Module) -> float:
    guesses = model(_pixels[1536:].to(next(model.parameters()).device)).argmax(dim=1).cpu()
    return (guesses == _labels[1536:]).float().mean().item()
