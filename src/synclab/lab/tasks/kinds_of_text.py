"""Four kinds of English in one data set, for nodes that each hold a kind of their own."""

import numpy as np
import torch
from torch.utils.data import TensorDataset

from synclab._checks import is_count, require
from synclab.lab.tasks.sources import fetch_by_name
from synclab.lab.tasks.texts import TextData

# The texts are shuffled in runs of this many characters, so that each split samples the whole of each.
_RUN = 1024
_KINDS = {
    "scripture": ("king_james_bible", "kjv.txt"),
    "news": ("penn_treebank", "ptb.train.txt"),
    "plays": ("tiny_shakespeare", "tinyshakespeare.txt"),
    "dictionary": ("gcide", "gcide.txt"),
}


class KindsOfText(TextData):
    """Characters of scripture, news, plays and a dictionary. Every split mixes them as ``amounts`` says.

    The training set's ``kinds`` holds the number of each window's kind, for ``partition: kind``.
    """

    def __init__(
        self,
        amounts: list[int],
        vocabulary_size: int,
        window: int,
        batch_size: int,
        train_tokens: int,
        val_tokens: int,
        test_tokens: int,
    ) -> None:
        super().__init__(
            "character", vocabulary_size, window, batch_size, train_tokens, val_tokens, test_tokens
        )
        usable = isinstance(amounts, list) and len(amounts) == len(_KINDS) and all(map(is_count, amounts))
        require(usable, "amounts", amounts, f"a whole number for each of {', '.join(_KINDS)}")
        self._amounts = amounts
        self._tokens_of_split = {"train": train_tokens, "val": val_tokens, "test": test_tokens}

    def prepare_data(self) -> None:
        if self._splits:
            return
        texts = [self._splits_of(kind, amount) for kind, amount in zip(_KINDS, self._amounts, strict=True)]
        self.vocabulary = self._vocabulary_of("".join(text["train"] for text in texts))
        for split in self._tokens_of_split:
            self._splits[split] = _Mixture([self._windows(split, text[split]) for text in texts])

    def _splits_of(self, kind: str, amount: int) -> dict[str, str]:
        """One kind's text for each split, in the share that its ``amount`` gives it."""
        source, name = _KINDS[kind]
        text = (fetch_by_name(source) / name).read_text("latin-1")
        starts = iter(np.random.RandomState(0).permutation(len(text) // _RUN) * _RUN)
        splits = {}
        for split, tokens in self._tokens_of_split.items():
            # The first character is never predicted.
            wanted = max(tokens * amount // sum(self._amounts), self._window) + 1
            runs = zip(range(0, wanted, _RUN), starts, strict=False)
            splits[split] = "".join(text[start : start + _RUN] for _, start in runs)[:wanted]
            if len(splits[split]) < wanted:
                raise ValueError(f"The {kind} have only {len(text):,} characters. Lower train_tokens.")
        return splits


class _Mixture(TensorDataset):
    """Several data sets end to end. ``kinds`` holds the number of each sample's data set."""

    def __init__(self, parts: list[TensorDataset]) -> None:
        super().__init__(*map(torch.cat, zip(*(part.tensors for part in parts), strict=True)))
        self.kinds = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
