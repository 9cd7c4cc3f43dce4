"""Checks that all ranks hold the same data set, without sending any sample.

Each rank reads the same randomly chosen samples and reduces them to a ``Summary`` of hashes and random
projections. ``Shares`` gathers the summaries before the first epoch, and stops the job if ``difference``
finds one.
"""

import hashlib
import itertools
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import TensorDataset, get_worker_info

from synclab.balance.ledger import has_indices
from synclab.balance.loaders import Redirected, loaded_aside, samplers_of
from synclab.core.rng_state import seeded

ADVICE = (
    "If each node holds data of its own, set own_data=True. Otherwise give all the same files, and the same "
    "seed for whatever splits or makes the data."
)
# Samples are read in chunks that end at these counts. The first is always read, and a further one begins
# only within the time budget.
_CHUNK_ENDS = 32, 128, 512, 2048
_TIME_BUDGET_SECONDS = 0.02
_MAX_VALUES_PER_FIELD = 256
_PROJECTIONS = 4
# Relative tolerance for float fields, since hosts decode and resize an image a little differently.
_TOLERANCE = 0.05

_Array = NDArray[Any]
Signature = str | list[float]
"""One field of many samples: a hash of exact values, or the norm and random projections of inexact ones."""


class Summary(TypedDict):
    """A summary of one rank's data set. A field is one position in a sample, such as ``sample[1]``."""

    samples: int
    runs: list[dict[str, Signature]]
    """For each chunk of samples that there was time to read, the signature of each field."""
    random_fields: list[str]
    """The fields that changed when the samples were read again, as under augmentation."""
    labels: str | None
    """A hash of all labels, where the data set holds them in memory."""


def deals_one_data_set(loader: Any, ranks: int) -> bool:
    """Whether the loader splits one common data set among the ranks, as ``DistributedSampler`` does."""
    loader = loader.loader if isinstance(loader, Redirected) else loader
    if not has_indices(loader):
        return False
    return any(getattr(sampler, "num_replicas", None) == ranks for sampler in samplers_of(loader))


def summary_of(loader: Any) -> Summary | None:
    """Summarise the loader's data set, or return None if that is empty or has no indices.

    The random generators are left as they were.
    """
    loader = loader.loader if isinstance(loader, Redirected) else loader
    if not has_indices(loader) or not hasattr(loader.dataset, "__len__") or not len(loader.dataset):
        return None
    try:
        with seeded(0):
            summary: Summary = loaded_aside(loader, [0], _Summariser(loader.dataset))
    except Exception:
        # The data set may not take integer keys. If it is broken, training will raise the error.
        return Summary(samples=len(loader.dataset), runs=[], random_fields=[], labels=None)
    return summary


def difference(summaries: Mapping[str, Summary | None]) -> str | None:
    """Describe the first difference between the summaries, or return None.

    The keys name the holders for the message, such as "rank 0".
    """
    known = {holder: summary for holder, summary in summaries.items() if summary is not None}
    random_fields = {name for summary in known.values() for name in summary["random_fields"]}
    for (first_holder, first), (second_holder, second) in itertools.pairwise(known.items()):
        if first["samples"] != second["samples"]:
            return (
                f"{first_holder} has {first['samples']:,} samples, "
                f"and {second_holder} has {second['samples']:,}"
            )
        for own, theirs in zip(first["runs"], second["runs"], strict=False):
            for name in sorted(own.keys() & theirs.keys() - random_fields):
                if not _signatures_match(own[name], theirs[name]):
                    return f"{name} differs between {first_holder} and {second_holder}"
        if first["labels"] and second["labels"] and first["labels"] != second["labels"]:
            return f"the labels differ between {first_holder} and {second_holder}"
    return None


@dataclass(frozen=True)
class _Summariser:
    """Summarises a data set. It poses as a ``collate_fn``, so that it runs in a loader's worker if any."""

    dataset: Any

    def __call__(self, _first_sample: object) -> Summary:
        worker = get_worker_info()
        dataset: Any = self.dataset if worker is None else worker.dataset
        count = len(dataset)
        summary = Summary(samples=count, runs=[], random_fields=[], labels=_hash_of_labels(dataset))
        chosen = random.Random(0).sample(range(count), min(count, _CHUNK_ENDS[-1]))
        # Repeat a tiny data set, since a rare augmentation needs enough samples to show.
        chosen *= math.ceil(_CHUNK_ENDS[0] / count)
        began = time.monotonic()
        for start, stop in itertools.pairwise((0, *_CHUNK_ENDS)):
            is_out_of_time = start > 0 and time.monotonic() - began > _TIME_BUDGET_SECONDS
            if start >= len(chosen) or is_out_of_time:
                break
            signatures = _field_signatures(dataset, chosen[start:stop], seed=1)
            again = _field_signatures(dataset, chosen[start:stop], seed=2)
            summary["random_fields"] += [
                name for name in signatures | again if signatures.get(name) != again.get(name)
            ]
            summary["runs"].append(signatures)
        return summary


def _field_signatures(dataset: Any, indices: list[int], seed: int) -> dict[str, Signature]:
    """Load the samples under ``seed``, and return the signature of each of their fields."""
    fields: dict[str, list[_Excerpt]] = defaultdict(list)
    with seeded(seed):
        # One at a time, since a sample may be a whole video.
        for index in indices:
            for name, values in _fields_of(_load(dataset, index), "sample"):
                if values.dtype.kind in "biuf":
                    fields[name].append(_Excerpt.of(values))
    return {name: _signature_of(excerpts) for name, excerpts in fields.items()}


def _load(dataset: Any, index: int) -> object:
    """One sample, loaded as a ``DataLoader`` would. The data set may make it a batch of one."""
    load_several = getattr(dataset, "__getitems__", None)
    if not load_several:
        return dataset[index]
    loaded = load_several([index])
    return loaded[0] if isinstance(loaded, list) and len(loaded) == 1 else loaded


@dataclass(frozen=True)
class _Excerpt:
    """What is kept of one field of one sample."""

    values: _Array
    """A few hundred of its values."""
    digest: str | None
    """A hash of all its values, or None for floats and images, which hosts may decode differently."""

    @classmethod
    def of(cls, values: _Array) -> "_Excerpt":
        is_image = values.dtype == np.uint8 and values.ndim > 1
        is_exact = values.dtype.kind != "f" and not is_image
        # The stride is odd, so that it does not hit the same few columns in every row.
        stride = (values.size // _MAX_VALUES_PER_FIELD) | 1
        return cls(values.ravel()[::stride].astype(np.float64), _hash_of([values]) if is_exact else None)


def _fields_of(value: object, name: str) -> Iterator[tuple[str, _Array]]:
    """Yield the name and the numbers of each field in a nested sample. Unknown types are skipped."""
    if isinstance(value, Mapping):
        for place, (key, item) in enumerate(value.items()):
            # A key that is not an identifier may be private data, so its position stands in for it.
            is_name = isinstance(key, str) and key.isidentifier()
            yield from _fields_of(item, f"{name}[{key if is_name else place!r}]")
    elif isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
        yield name, np.asarray(value)
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value[:_MAX_VALUES_PER_FIELD]):
            yield from _fields_of(item, f"{name}[{place}]")
    elif isinstance(value, str):
        # Each host may keep its files in another folder.
        text = os.path.basename(value) if "/" in value and "\n" not in value else value  # noqa: PTH119
        yield name, np.frombuffer(text.encode(errors="replace"), np.int8)
    elif isinstance(value, torch.Tensor):
        if value.layout == torch.strided and not value.is_nested:
            values = value.detach().cpu()
            yield name, (values.float() if values.is_floating_point() else values).numpy()
    elif isinstance(value, int | float) or hasattr(value, "__array_interface__"):
        yield name, np.asarray(value)


def _signature_of(excerpts: Sequence[_Excerpt]) -> Signature:
    digests = [excerpt.digest for excerpt in excerpts]
    if None not in digests:
        return hashlib.sha256(str(digests).encode()).hexdigest()[:8]
    values = np.concatenate([excerpt.values for excerpt in excerpts])
    values = np.nan_to_num(values, nan=0.0, posinf=0.0, neginf=0.0)
    signs = 2.0 * np.random.RandomState(0).randint(2, size=(_PROJECTIONS, len(values))) - 1
    return [float(np.linalg.norm(values)), *(signs * values).sum(axis=1).tolist()]


def _signatures_match(first: Signature, second: Signature) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return bool(np.abs(np.subtract(first, second)).max() <= _TOLERANCE * max(first[0], second[0]))


def _hash_of_labels(dataset: Sized) -> str | None:
    """Hash of all integer labels in memory, or None. Sampling alone would miss a few changed labels."""
    candidates: list[object]
    if type(dataset) is TensorDataset:
        candidates = [tensor for tensor in dataset.tensors if tensor.dim() == 1]
    else:
        candidates = [getattr(dataset, "__dict__", {}).get(name) for name in ("targets", "labels")]
    arrays = [values for candidate in candidates for _, values in _fields_of(candidate, "")]
    whole_numbers = [
        values for values in arrays if values.dtype.kind in "biu" and values.size == len(dataset)
    ]
    return _hash_of(whole_numbers) if whole_numbers else None


def _hash_of(parts: Sequence[_Array]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.astype("<i8").tobytes())
    return digest.hexdigest()[:8]
