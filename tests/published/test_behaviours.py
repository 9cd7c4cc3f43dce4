"""Guards the published records: a behaviour that changes must get a new revision."""

import shutil
from pathlib import Path

import pytest

from benchmarks.results import behaviours
from benchmarks.results.studies import PUBLISHED
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from tests.published import probes

STORED = behaviours.read(probes.FILE)
# CPUs round differently, by far less than this.
TOLERANCE = 0.002
# The ranks also exchange a few pickled messages, whose length changes with the names in the code.
SPARE_BYTES = 256


def close_to(stored):
    """A case's stored losses, or its stored count of bytes, with the tolerance for that kind."""
    if isinstance(stored, list):
        return pytest.approx(stored, rel=TOLERANCE)
    return pytest.approx(stored, abs=SPARE_BYTES)


@pytest.mark.parametrize("name", [name for name, entry in STORED.items() if "curves" in entry])
def test_a_behaviour_is_as_it_was_at_its_revision(name):
    stored = STORED[name]["curves"]
    assert probes.curves_of(name) == {case: close_to(stored[case]) for case in stored}, (
        f"{name} has changed since its revision {STORED[name]['revision']}. If you meant that, raise the "
        f"revision with `python -m tests.published.probes {name}`, and then run `make results`."
    )


def test_raising_a_revision_outdates_only_the_records_that_used_it():
    file = Path(shutil.copy(probes.FILE, "behaviours.yaml"))
    before = behaviours.Revisions(file).of(STORED)
    probes.raise_revisions(["emulator"], file)
    after = behaviours.Revisions(file)
    assert not after.are_current(before, ["emulator", "measure"])
    assert after.are_current(before, STORED.keys() - {"emulator"})


@pytest.mark.slow
def test_the_file_names_just_the_behaviours_that_published_runs_use():
    catalogue = Catalogue()
    used = {"kernels"}
    for study in PUBLISHED:
        for run in expand(catalogue, study_axes(catalogue, study.name, [*study.overrides, "seed=0"])):
            used.update(behaviours.used_by(run.spec))
    assert used == STORED.keys()
