"""Image data sets, held in memory."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from synclab._checks import require_count
from synclab.lab.tasks.parts import InMemory, training_loader
from synclab.lab.tasks.sources import fetch_by_name

Batch = tuple[Tensor, Tensor]
_SCORING_BATCH = 1000


class _Images(Dataset[Batch]):
    """Images that are stored as bytes, and handed out as whole batches of standardised floats."""

    def __init__(self, pixels: Tensor, labels: Tensor, mean: float, deviation: float) -> None:
        self._pixels = pixels
        self._labels = labels
        self._mean = mean
        self._deviation = deviation

    def __len__(self) -> int:
        return len(self._labels)

    def __getitems__(self, indices: list[int]) -> Batch:
        chosen = torch.tensor(indices)
        return self._pixels[chosen].float().sub_(self._mean).div_(self._deviation), self._labels[chosen]


def _already_a_batch(batch: Batch) -> Batch:
    return batch


class _ImageData(InMemory):
    """Base of the image data modules. ``batch_size`` is for each worker."""

    mean: float
    deviation: float

    def __init__(self, batch_size: int = 64) -> None:
        super().__init__()
        require_count("batch_size", batch_size)
        self.batch_size = batch_size
        self._splits: dict[str, _Images] = {}

    def load(self) -> dict[str, Batch]:
        """The pixels and labels of ``train``, ``val`` and ``test``."""
        raise NotImplementedError

    def prepare_data(self) -> None:
        if not self._splits:
            self._splits = {
                name: _Images(*split, self.mean, self.deviation) for name, split in self.load().items()
            }

    def train_dataloader(self) -> DataLoader[Batch]:
        return training_loader(self._splits["train"], self.batch_size, _already_a_batch, self.trainer)

    def val_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(self._splits["val"], _SCORING_BATCH, collate_fn=_already_a_batch)  # type: ignore[arg-type]

    def test_dataloader(self) -> DataLoader[Batch]:
        return DataLoader(self._splits["test"], _SCORING_BATCH, collate_fn=_already_a_batch)  # type: ignore[arg-type]


class FashionMNIST(_ImageData):
    """55,000 training images; the last 5,000 of the training file validate; the 10,000 test images test."""

    mean = 72.9
    deviation = 90.0

    def load(self) -> dict[str, Batch]:
        folder = fetch_by_name("fashion_mnist")

        def read(prefix: str) -> Batch:
            pixels = np.fromfile(folder / f"{prefix}-images-idx3-ubyte", np.uint8, offset=16)
            labels = np.fromfile(folder / f"{prefix}-labels-idx1-ubyte", np.uint8, offset=8)
            return torch.from_numpy(pixels.reshape(-1, 1, 28, 28)), torch.from_numpy(labels.astype(np.int64))

        pixels, labels = read("train")
        return {
            "train": (pixels[:-5000], labels[:-5000]),
            "val": (pixels[-5000:], labels[-5000:]),
            "test": read("t10k"),
        }


class Digits(_ImageData):
    """scikit-learn's 8×8 digits, in one fixed shuffle: 1,197 to train, 300 to validate, 300 to test."""

    mean = 4.9
    deviation = 6.0

    def load(self) -> dict[str, Batch]:
        digits = load_digits()
        order = np.random.RandomState(0).permutation(len(digits.target))
        pixels = torch.from_numpy(digits.images[order, None].astype(np.uint8))
        labels = torch.from_numpy(digits.target[order].astype(np.int64))
        parts = {"train": slice(0, -600), "val": slice(-600, -300), "test": slice(-300, None)}
        return {name: (pixels[part], labels[part]) for name, part in parts.items()}
