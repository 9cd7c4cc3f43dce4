"""Every algorithm through every integration, against the weights that the release recorded."""

import re
import threading
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import torch.distributed as dist

from tests.docs.manual import blocks, file_named_in
from tests.integrations.doors import DOORS, algorithm_of
from tests.released import recorded
from tests.released.scenario import EXACT, RANKS, REPEATABLE, SETTINGS, Net, loss_of, weights
from tests.support import assert_close, assert_same_bits, on_ranks

# These differ from another setting only in what no integration sees, so the short run leaves them out.
VARIANTS = "ring_topk|powersgd|bml|local_sgd|diloco|delta_fusion"
USUAL = rf"(?!({VARIANTS})-)"


def the_manuals_class():
    (code,) = (code for code in blocks("python") if file_named_in(code) == Path("my_algorithms.py"))
    assert len(code.splitlines()) < 60
    exec(code, defined := {})
    return defined["ElasticAveraging"]


def trained_and_resumed(context, cases):
    courses = {}
    for name, door in cases:
        make = partial(the_manuals_class(), every=2) if name == "manual" else partial(algorithm_of, name)
        unbroken = DOORS[door](context, make(), save=f"{door}-{name}")
        dist.barrier()
        courses[name, door] = unbroken, DOORS[door](context, make(), resume=f"{door}-{name}")
    return courses, [thread.name for thread in threading.enumerate() if "synclab" in thread.name]


@pytest.fixture(scope="module")
def courses(tmp_path_factory, pytestconfig):
    cases = [
        (name, door)
        for name, door in product((*SETTINGS, "manual"), DOORS)
        if not pytestconfig.getoption("selection") or re.match(USUAL, f"{name}-{door}]")
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("doors"))
        (first, threads), (second, _) = on_ranks(RANKS, trained_and_resumed, cases)
    assert not threads
    assert_same_bits([first, second])
    return first


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("name", REPEATABLE | EXACT)
@pytest.mark.slow(keep=USUAL)
def test_it_validates_and_ends_on_the_released_weights(courses, name, door):
    assert_close(courses[name, door][0], recorded.WEIGHTS[name], 1e-6)


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("name", [*REPEATABLE, *EXACT, "manual"])
@pytest.mark.slow(keep=USUAL)
def test_a_resumed_run_is_the_unbroken_one(courses, name, door):
    unbroken, resumed = courses[name, door]
    # A worker's own shard starts again, unless the checkpoint is from an epoch's end.
    if name != "no_backups" or door == "loop":
        assert_close(resumed, unbroken[1:], 1e-6)
    assert len(resumed) == 3


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("name", [*SETTINGS, "manual"])
@pytest.mark.slow(keep=USUAL)
def test_it_learns_and_goes_on_learning_after_a_checkpoint(courses, name, door):
    limit = 0.8 if name in ("ring_topk", "manual") else 0.5
    assert max(loss_of(course[-1]) for course in courses[name, door]) < limit * loss_of(weights(Net()))


def test_the_manuals_algorithm_gives_the_same_weights_through_each(courses):
    for door in DOORS:
        assert_close(courses["manual", door][0], courses["manual", "lightning"][0], 1e-6)
