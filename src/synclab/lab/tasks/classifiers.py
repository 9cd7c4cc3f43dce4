"""Image classifiers."""

from collections.abc import Callable
from itertools import pairwise

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from synclab._checks import is_count, is_number, require, unknown

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


class Classifier(LightningModule):
    metric_names = ("accuracy", "loss")

    def __init__(self, network: nn.Module, optimizer: str, lr: float) -> None:
        super().__init__()
        if not isinstance(optimizer, str) or optimizer not in _OPTIMIZERS:
            raise ValueError(unknown("optimizer", optimizer, _OPTIMIZERS))
        require(is_number(lr) and lr > 0, "lr", lr, "a number above 0")
        self.network = network
        self._optimizer, self._lr = optimizer, lr

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images)
        return logits

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        return cross_entropy(self(images), labels)

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._score("val", *batch)

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._score("test", *batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return _OPTIMIZERS[self._optimizer](self.parameters(), lr=self._lr, fused=True)

    def _score(self, split: str, images: Tensor, labels: Tensor) -> None:
        logits = self(images)
        accuracy = (logits.argmax(dim=1) == labels).float().mean()
        scores = {f"{split}_accuracy": accuracy, f"{split}_loss": cross_entropy(logits, labels)}
        self.log_dict(scores, batch_size=len(labels))


class MLP(Classifier):
    """A fully connected network. ``widths`` runs from the pixels to the classes."""

    def __init__(self, widths: list[int], optimizer: str = "adam", lr: float = 1e-3) -> None:
        usable = isinstance(widths, list) and len(widths) >= 2 and all(map(is_count, widths))
        require(usable, "widths", widths, "a list of two or more whole numbers")
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        super().__init__(nn.Sequential(nn.Flatten(), *layers[:-1]), optimizer, lr)
