"""Finds out whether the ranks' copies of a data set are the same, from a summary that holds no sample."""

import hashlib
import itertools
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import TensorDataset, get_worker_info

from synclab.balance.ledger import has_indices
from synclab.balance.loaders import Redirected, loaded_aside
from synclab.core.rng_state import seeded

ADVICE = (
    "If each node holds data of its own, set own_data=True. Otherwise give all the same files, and the same "
    "seed for whatever splits or makes the data."
)
# The samples that have been read at the end of each run. A further run begins only while there is time.
_RUN_ENDS = 32, 128, 512, 2048
_SECONDS = 0.02
_VALUES_OF_A_PART = 256
_PROJECTIONS = 4
# Hosts decode and resize an image a little differently.
_TOLERANCE = 0.05

Mark = str | list[float]
"""Of many samples' values in one field: a hash, or their length followed by a few random projections."""


class Summary(TypedDict):
    """Of one copy, in plain values. A field is one place in a sample, such as ``sample[1]``."""

    samples: int
    runs: list[dict[str, Mark]]
    """A mark of each field, for each run of samples that there was time to read."""
    random_fields: list[str]
    """Those that changed when the samples were read again, as under augmentation."""
    labels: str | None
    """A hash of all labels, where the data set holds them in memory."""


def deals_one_data_set(loader: Any, ranks: int) -> bool:
    """Whether the loader's sampler gives this rank a part of what it takes all ranks to hold."""
    loader = loader.loader if isinstance(loader, Redirected) else loader
    if not has_indices(loader):
        return False
    samplers = loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)
    return any(getattr(sampler, "num_replicas", None) == ranks for sampler in samplers)


def summary_of(loader: Any) -> Summary | None:
    """None where the data set has no indices. It leaves the random generators as they were."""
    loader = loader.loader if isinstance(loader, Redirected) else loader
    if not has_indices(loader) or not hasattr(loader.dataset, "__len__") or not len(loader.dataset):
        return None
    try:
        with seeded(0):
            summary: Summary = loaded_aside(loader, [0], _Summariser(loader.dataset))
    except Exception:
        # Its keys may be no numbers. If it is broken, training will say so.
        return Summary(samples=len(loader.dataset), runs=[], random_fields=[], labels=None)
    return summary


def difference(summaries: Mapping[str, Summary | None]) -> str | None:
    """How the copies differ, or None. The keys name their holders."""
    known = {holder: summary for holder, summary in summaries.items() if summary is not None}
    random_fields = {name for summary in known.values() for name in summary["random_fields"]}
    for (one, first), (other, second) in itertools.pairwise(known.items()):
        if first["samples"] != second["samples"]:
            return f"{one} has {first['samples']:,} samples, and {other} has {second['samples']:,}"
        for own, theirs in zip(first["runs"], second["runs"], strict=False):
            for name in sorted(own.keys() & theirs.keys() - random_fields):
                if not _is_alike(own[name], theirs[name]):
                    return f"{name} differs between {one} and {other}"
        if first["labels"] and second["labels"] and first["labels"] != second["labels"]:
            return f"the labels differ between {one} and {other}"
    return None


@dataclass(frozen=True)
class _Summariser:
    """Takes the place of a loader's ``collate_fn``, and so runs in a worker if the loader has any."""

    dataset: Any

    def __call__(self, _first_sample: Any) -> Summary:
        worker = get_worker_info()
        dataset: Any = self.dataset if worker is None else worker.dataset
        count = len(dataset)
        summary = Summary(samples=count, runs=[], random_fields=[], labels=_hash_of_labels(dataset))
        chosen = random.Random(0).sample(range(count), min(count, _RUN_ENDS[-1]))
        # A rare augmentation needs enough samples to show.
        chosen *= -(-_RUN_ENDS[0] // count)
        began = time.monotonic()
        for start, stop in itertools.pairwise((0, *_RUN_ENDS)):
            if start >= len(chosen) or (start and time.monotonic() - began > _SECONDS):
                break
            marks = _marks_of(dataset, chosen[start:stop], seed=1)
            again = _marks_of(dataset, chosen[start:stop], seed=2)
            summary["random_fields"] += [name for name in marks | again if marks.get(name) != again.get(name)]
            summary["runs"].append(marks)
        return summary


def _marks_of(dataset: Any, indices: list[int], seed: int) -> dict[str, Mark]:
    with seeded(seed):
        load_all = getattr(dataset, "__getitems__", None)
        samples = load_all(indices) if load_all else [dataset[index] for index in indices]
    if not (isinstance(samples, list) and len(samples) == len(indices)):
        # The data set has made a batch of them.
        samples = [samples]
    fields: dict[str, list[NDArray[Any]]] = defaultdict(list)
    for sample in samples:
        for name, values in _fields_of(sample, "sample"):
            fields[name].append(values)
    return {name: _mark_of(parts) for name, parts in fields.items()}


def _fields_of(value: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, Mapping):
        for place, (key, item) in enumerate(value.items()):
            # Any other key may be data itself.
            is_name = isinstance(key, str) and key.isidentifier()
            yield from _fields_of(item, f"{name}[{key if is_name else place!r}]")
    elif isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
        yield name, np.asarray(value)
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value[:_VALUES_OF_A_PART]):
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


def _mark_of(parts: Sequence[NDArray[Any]]) -> Mark:
    numbers = [part for part in parts if part.dtype.kind in "biuf"]
    if not any(part.dtype.kind == "f" or (part.dtype == np.uint8 and part.ndim > 1) for part in numbers):
        return _hash_of(numbers)
    # An odd stride, so that it meets every column.
    samples = [part.ravel()[:: part.size // _VALUES_OF_A_PART | 1] for part in numbers]
    values = np.nan_to_num(np.concatenate(samples).astype(np.float64), nan=0.0, posinf=0.0, neginf=0.0)
    signs = 2.0 * np.random.RandomState(0).randint(2, size=(_PROJECTIONS, len(values))) - 1
    return [float(np.linalg.norm(values)), *(signs * values).sum(axis=1).tolist()]


def _is_alike(one: Mark, other: Mark) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    return bool(np.abs(np.subtract(one, other)).max() <= _TOLERANCE * max(one[0], other[0]))


def _hash_of_labels(dataset: Any) -> str | None:
    """A few changed labels would escape the samples that are read."""
    held: list[Any]
    if type(dataset) is TensorDataset:
        held = [tensor for tensor in dataset.tensors if tensor.dim() == 1]
    else:
        held = [getattr(dataset, "__dict__", {}).get(name) for name in ("targets", "labels")]
    arrays = [values for each in held for _, values in _fields_of(each, "")]
    whole_numbers = [
        values for values in arrays if values.dtype.kind in "biu" and values.size == len(dataset)
    ]
    return _hash_of(whole_numbers) if whole_numbers else None


def _hash_of(parts: Sequence[NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.astype("<i8").tobytes())
    return digest.hexdigest()[:8]
