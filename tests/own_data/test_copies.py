"""Copies of a data set that differ are told from equal ones, however those are augmented."""

import random
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Dataset, TensorDataset

import synclab
from synclab.core.copies import difference, summary_of
from tests.own_data import trainings
from tests.own_data.trainings import Net, Setting
from tests.support import on_ranks

IMAGES = torch.rand(300, 3, 8, 8, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(300) % 10


class Images(Dataset):
    def __init__(self, images=IMAGES, labels=LABELS, change=lambda image: image, folder="/data"):
        self._parts = images, labels
        self._change = change
        self._folder = folder

    def __len__(self):
        return len(self._parts[1])

    def __getitem__(self, index):
        images, labels = self._parts
        return {
            "image": self._change(images[index]),
            "label": int(labels[index]),
            "path": f"{self._folder}/{index}",
        }


def between(one, other, **arguments):
    summaries = [summary_of(DataLoader(each, 4, **arguments)) for each in (one, other)]
    return difference(dict(zip("AB", summaries, strict=True)))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (Images(labels=LABELS[:299]), "A has 300 samples, and B has 299"),
        (Images(labels=LABELS.roll(1)), "sample['label'] differs between A and B"),
        (Images(images=IMAGES.roll(1, 0)), "sample['image'] differs between A and B"),
        (Images(folder="/mnt/other disk"), None),
        (Images(images=(255 * IMAGES).round() / 255), None),
    ],
    ids=["length", "labels", "images", "folder", "rounding"],
)
def test_it_says_how_two_copies_differ(other, reason):
    assert between(Images(), other) == reason


def test_one_changed_label_shows_where_the_labels_lie_in_memory():
    labels = torch.arange(100_000) % 10
    changed = labels.clone()
    changed[77_777] = 0
    assert between(TensorDataset(labels), TensorDataset(changed)) == "the labels differ between A and B"


@given(
    st.integers(0, 1000),
    st.sampled_from([0.02, 0.5, 1.0]),
    st.sampled_from(["own", "python", "numpy", "torch"]),
)
def test_augmentation_is_no_difference_and_hides_no_other_labels(seed, chance, generator):
    def augmented(seed, **arguments):
        draws = {"own": random.Random(seed).random, "python": random.random, "numpy": np.random.rand}
        draw = draws.get(generator, lambda: float(torch.rand(())))
        change = lambda image: image * draw() if draw() < chance else image  # noqa: E731
        return Images(**{"images": IMAGES[:40], "labels": LABELS[:40], "change": change} | arguments)

    assert between(augmented(seed), augmented(seed + 1)) is None
    assert "label" in between(augmented(seed), augmented(seed + 1, labels=LABELS[1:41]))


def test_it_leaves_the_generators_alone_and_reads_in_a_worker_where_the_loader_does():
    read_here = []
    before = torch.get_rng_state(), random.getstate()
    noisy = Images(change=lambda image: read_here.append(random.random()) or image + torch.rand(()))
    assert between(noisy, Images(labels=LABELS.roll(1)), num_workers=1, multiprocessing_context="fork")
    assert not read_here
    assert between(noisy, noisy) is None
    assert read_here and torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()


class Shared(Setting):
    def build(self):
        return getattr(synclab.algorithms, self.algorithm)(**self.arguments)


def stop_on_other_labels(context, doors):
    warnings.simplefilter("ignore")
    rows = trainings.rows_of(0, 24)
    rows = [row | {"labels": row["labels"] + context.worker.rank} for row in rows]
    for door in doors:
        for algorithm in ("Auto",) if door == "script" else ("Auto", "LocalSGD", "MeanFusion"):
            setting = replace(
                Shared(algorithm), arguments={"reduction": "mean"} if algorithm == "Auto" else {}
            )
            # Rank 0 holds the server. If it ends that before the answer is out, it passes its error on.
            may_be_told = algorithm == "MeanFusion" and context.worker.rank != 0
            errors = (ValueError, RuntimeError) if may_be_told else ValueError
            with pytest.raises(
                errors, match=r"sample\['labels'\] differs between rank 0 and rank 1.*own_data=True"
            ):
                trainings.DOORS[door](context, setting, Net(setting), rows, 4)


@pytest.mark.slow(keep="lightning")
@pytest.mark.parametrize("door", trainings.DOORS)
def test_a_job_whose_copies_differ_stops_and_names_the_argument(door):
    on_ranks(2, stop_on_other_labels, [door])


def test_the_check_holds_one_sample_at_a_time():
    alive = weakref.WeakValueDictionary()
    most = 0

    def note(image):
        nonlocal most
        copy = image.numpy().copy()
        alive[id(copy)] = copy
        most = max(most, len(alive))
        return copy

    assert summary_of(DataLoader(Images(change=note)))["runs"]
    assert most <= 2
