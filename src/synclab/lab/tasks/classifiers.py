"""The image classifiers that the shipped tasks train, as LightningModules."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from synclab._checks import is_count, require, require_count
from synclab.lab.tasks.parts import Optimised


class Classifier(Optimised):
    """Trains ``network`` with cross-entropy, and logs its accuracy and loss on held-out images."""

    metric_names = ("accuracy", "loss")

    def __init__(self, network: nn.Module, optimizer: str, lr: float, warmup: float | None = None) -> None:
        super().__init__(optimizer, lr, warmup)
        self.network = network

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

    def _score(self, split: str, images: Tensor, labels: Tensor) -> None:
        logits = self(images)
        accuracy = (logits.argmax(dim=1) == labels).float().mean()
        scores = {f"{split}_accuracy": accuracy, f"{split}_loss": cross_entropy(logits, labels)}
        self.log_dict(scores, batch_size=len(labels))


class MLP(Classifier):
    """A fully connected network. ``widths`` runs from the pixels to the classes."""

    def __init__(
        self, widths: list[int], optimizer: str = "adam", lr: float = 1e-3, warmup: float | None = None
    ) -> None:
        usable = isinstance(widths, list) and len(widths) >= 2 and all(map(is_count, widths))
        require(usable, "widths", widths, "a list of two or more whole numbers")
        super().__init__(nn.Sequential(*_dense(widths)), optimizer, lr, warmup)


class LeNet5(Classifier):
    """LeNet-5 with ReLU and max pooling, for 28×28 images: 61,706 parameters."""

    def __init__(self, optimizer: str = "adam", lr: float = 1e-3, warmup: float | None = None) -> None:
        features = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
        features += [nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
        super().__init__(nn.Sequential(*features, *_dense([400, 120, 84, 10])), optimizer, lr, warmup)


class VGG(Classifier):
    """For 28×28 images: two 3×3 convolutions and a pooling for each of ``channels``, then a dense head."""

    def __init__(
        self,
        channels: list[int],
        hidden: int,
        optimizer: str = "adam",
        lr: float = 1e-3,
        warmup: float | None = None,
    ) -> None:
        usable = isinstance(channels, list) and 1 <= len(channels) <= 4 and all(map(is_count, channels))
        require(usable, "channels", channels, "a list of one to four whole numbers")
        require_count("hidden", hidden)
        features: list[nn.Module] = []
        for before, width in pairwise([1, *channels]):
            features += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU()]
            features += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        side = 28 // 2 ** len(channels)
        super().__init__(
            nn.Sequential(*features, *_dense([channels[-1] * side**2, hidden, 10])), optimizer, lr, warmup
        )


class _Residual(nn.Module):
    """ResNet's basic block, from ``before`` channels to ``width``."""

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = 1 if before == width else 2
        self.body = nn.Sequential(*_normed(before, width, 3, stride), nn.ReLU(), *_normed(width, width, 3, 1))
        self.shortcut = nn.Sequential(*(() if before == width else _normed(before, width, 1, stride)))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.body(maps) + self.shortcut(maps))


class ResNet(Classifier):
    """For 28×28 images: a stem of stride ``stem``, then a residual block for each of ``channels``.

    A block that changes the width halves the maps.
    """

    def __init__(
        self,
        channels: list[int],
        stem: int = 2,
        optimizer: str = "adam",
        lr: float = 1e-3,
        warmup: float | None = None,
    ) -> None:
        usable = isinstance(channels, list) and len(channels) >= 1 and all(map(is_count, channels))
        require(usable, "channels", channels, "a list of whole numbers")
        require_count("stem", stem)
        layers = [*_normed(1, channels[0], stem + 1 + stem % 2, stem), nn.ReLU()]
        layers += [_Residual(*pair) for pair in pairwise([channels[0], *channels])]
        head = [nn.AdaptiveAvgPool2d(2), *_dense([4 * channels[-1], 10])]
        super().__init__(nn.Sequential(*layers, *head), optimizer, lr, warmup)


def _normed(before: int, width: int, kernel: int, stride: int) -> list[nn.Module]:
    """A convolution followed by batch normalisation."""
    return [nn.Conv2d(before, width, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(width)]


def _dense(widths: list[int]) -> list[nn.Module]:
    """A flattening, then linear layers with ReLUs between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return [nn.Flatten(), *layers[:-1]]
