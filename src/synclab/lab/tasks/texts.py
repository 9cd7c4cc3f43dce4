"""Texts, held in memory as independent windows of tokens."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from synclab._checks import is_count, require, require_count, unknown
from synclab.lab.tasks.parts import InMemory, training_loader
from synclab.lab.tasks.sources import fetch_by_name
from synclab.lab.tasks.textfile import read_text

Batch = tuple[Tensor, ...]
_UNKNOWN = "<unk>"
_END_OF_LINE = "<eos>"
_UNITS = ("word", "character")
# More would push a word model's logits out of the cache.
_SCORING_TOKENS = 1024
# A text is cut into this many parts, of which one validates and one tests.
_PARTS = 20


class TextData(InMemory):
    """Base of the text data modules. ``batch_size`` is for each worker.

    A sample is ``window`` tokens, with the token that follows each as its target.


    The vocabulary is ``<unk>``, which stands for all the rest, and the whole training split's commonest
    tokens. ``train_tokens``, ``val_tokens`` and ``test_tokens`` keep only the start of their split.
    """

    overlapping = False
    """Whether a training window starts at every token."""

    def __init__(
        self,
        unit: str,
        vocabulary_size: int,
        window: int,
        batch_size: int,
        train_tokens: int | None = None,
        val_tokens: int | None = None,
        test_tokens: int | None = None,
    ) -> None:
        super().__init__()
        if unit not in _UNITS:
            raise ValueError(unknown("unit", unit, _UNITS))
        usable = is_count(vocabulary_size) and vocabulary_size >= 2
        require(usable, "vocabulary_size", vocabulary_size, "a whole number of 2 or more")
        require_count("window", window)
        require_count("batch_size", batch_size)
        self._limits = {"train": train_tokens, "val": val_tokens, "test": test_tokens}
        for split, limit in self._limits.items():
            usable = limit is None or (is_count(limit) and limit >= window)
            require(usable, f"{split}_tokens", limit, f"a whole number of {window} (one window) or more")
        self.vocabulary_size = vocabulary_size
        self.batch_size = batch_size
        self.vocabulary: list[str] = []
        """The token of each number. A text with few distinct tokens leaves the last numbers unused."""
        self._unit = unit
        self._window = window
        self._splits: dict[str, TensorDataset] = {}

    def load(self) -> dict[str, Sequence[str]]:
        """The tokens of ``train``, ``val`` and ``test``."""
        raise NotImplementedError

    def prepare_data(self) -> None:
        if self._splits:
            return
        splits = self.load()
        self.vocabulary = self._vocabulary_of(splits["train"])
        self._splits = {name: self._windows(name, tokens) for name, tokens in splits.items()}

    def train_dataloader(self) -> DataLoader[Batch]:
        return training_loader(self._splits["train"], self.batch_size, _stacked, self.trainer)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scoring_loader("val")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._scoring_loader("test")

    def _scoring_loader(self, split: str) -> DataLoader[Batch]:
        return DataLoader(self._splits[split], max(1, _SCORING_TOKENS // self._window), collate_fn=_stacked)

    def _tokens(self, text: str) -> Sequence[str]:
        if self._unit == "character":
            return text
        lines = filter(None, map(str.split, text.split("\n")))
        return [word for line in lines for word in (*line, _END_OF_LINE)]

    def _vocabulary_of(self, tokens: Sequence[str]) -> list[str]:
        counts = Counter(tokens)
        del counts[_UNKNOWN]
        return [_UNKNOWN, *(token for token, _ in counts.most_common(self.vocabulary_size - 1))]

    def _windows(self, split: str, tokens: Sequence[str]) -> TensorDataset:
        """Cut a split into windows of inputs and targets. A rest that is shorter than a window is dropped."""
        predicted = min(len(tokens) - 1, self._limits[split] or len(tokens))
        numbers = {token: number for number, token in enumerate(self.vocabulary)}
        ids = torch.from_numpy(np.fromiter(map(numbers.get, tokens, repeat(0)), np.int64, predicted + 1))
        stride = 1 if self.overlapping and split == "train" else self._window
        windows = ids.unfold(0, self._window + 1, stride)
        return TensorDataset(windows[:, :-1], windows[:, 1:])


def _stacked(samples: list[Batch]) -> Batch:
    return tuple(torch.stack(part) for part in zip(*samples, strict=True))


class PennTreebank(TextData):
    """Mikolov's three files: 929,589, 73,760 and 82,430 words, from a vocabulary of 10,000."""

    def load(self) -> dict[str, Sequence[str]]:
        folder = fetch_by_name("penn_treebank")
        names = {"train": "ptb.train.txt", "val": "ptb.valid.txt", "test": "ptb.test.txt"}
        return {split: self._tokens((folder / name).read_text("utf-8")) for split, name in names.items()}


class KingJamesBible(TextData):
    """One verse a line, in one fixed shuffle, so that the start of each split samples every book."""

    def load(self) -> dict[str, Sequence[str]]:
        _title, *lines = (fetch_by_name("king_james_bible") / "kjv.txt").read_text("utf-8").splitlines(True)
        # A line starts with its reference, such as Ge1:1.
        verses = [
            lines[index].partition(" ")[2] for index in np.random.RandomState(0).permutation(len(lines))
        ]
        return {split: self._tokens("".join(part)) for split, part in _split(verses).items()}


class TinyShakespeare(TextData):
    """As nanoGPT has it (https://github.com/karpathy/nanoGPT): the first 90% train, and the rest validate.

    There is no third part, so the test split is the validation split. A vocabulary of exactly the text's
    65 characters has no ``<unk>``.
    """

    overlapping = True

    def load(self) -> dict[str, Sequence[str]]:
        tokens = self._tokens((fetch_by_name("tiny_shakespeare") / "tinyshakespeare.txt").read_text("utf-8"))
        cut = len(tokens) * 9 // 10
        return {"train": tokens[:cut], "val": tokens[cut:], "test": tokens[cut:]}

    def _vocabulary_of(self, tokens: Sequence[str]) -> list[str]:
        distinct = sorted(set(tokens))
        return distinct if len(distinct) == self.vocabulary_size else super()._vocabulary_of(tokens)


class TextFile(TextData):
    """Your own text. It is read at once, so that planning finds what is wrong with it.

    A file that does not have the given ``sha256`` is refused. One that is not Unicode needs its ``encoding``.
    """

    def __init__(
        self,
        path: str,
        unit: str,
        vocabulary_size: int,
        window: int,
        batch_size: int,
        train_tokens: int | None = None,
        val_tokens: int | None = None,
        test_tokens: int | None = None,
        sha256: str | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(unit, vocabulary_size, window, batch_size, train_tokens, val_tokens, test_tokens)
        require(isinstance(path, str), "path", path, "the name of a text file")
        require(isinstance(encoding, str | None), "encoding", encoding, "a name such as latin-1")
        self._path = path
        self._sha256 = sha256
        self._encoding = encoding
        self.prepare_data()

    def load(self) -> dict[str, Sequence[str]]:
        tokens = self._tokens(read_text(self._path, self._sha256, self._encoding))
        if len(tokens) < (needed := _PARTS * (self._window + 1)):
            raise ValueError(
                f"{self._path} is too short: it has {len(tokens)} {self._unit}s, and windows of "
                f"{self._window} need {needed}. Use a longer text, or a smaller task.data.window."
            )
        return _split(tokens)


def _split(items: Sequence[str]) -> dict[str, Sequence[str]]:
    """The first 90% train, the next 5% validate, and the last 5% test."""
    part = len(items) // _PARTS
    return {"train": items[: -2 * part], "val": items[-2 * part : -part], "test": items[-part:]}
