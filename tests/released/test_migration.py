"""Stored state of earlier releases reaches the library with the keys that it writes today."""

import pytest
import torch

from synclab.core.migration import upgraded_entry, upgraded_rank_state
from tests.support import ROOT

RELEASED = ROOT / "tests/released"


def entry_of(path):
    return torch.load(RELEASED / path, weights_only=True)["synclab"]


def test_format_1_gets_the_size_of_its_job_from_its_rank_states():
    stored = entry_of("8528d6f/checkpoints/diloco.ckpt")
    entry = upgraded_entry(stored, "round")
    assert entry["size"] == entry["job_size"] == len(stored["ranks"]) > 1
    assert entry["batch_size"] is None
    assert "size" not in stored


@pytest.mark.parametrize(("name", "sent"), [("streaming", 1), ("diloco", None)])
def test_a_round_of_format_1_goes_on_in_mid_round(name, sent):
    stored = entry_of(f"8528d6f/checkpoints/{name}.ckpt")
    shared, own = upgraded_rank_state(stored["shared"], stored["ranks"][0])
    assert shared["agreed"].keys() == {"theta", "momenta", "changed", "edited", "has_new_edits"}
    assert (own["mid_round"], own["is_edited"], own["thawed"], own.get("sent")) == (True, False, {}, sent)


def test_an_elastic_entry_becomes_one_without_rank_states():
    stored = entry_of("e998c05/elastic/loop/checkpoint.pt")
    entry = upgraded_entry(stored, "gradient")
    assert (entry["engine"], entry["ranks"]) == ("round", [])
    assert entry["shared"]["agreed"]["momenta"] is stored["momenta"]
    without_momentum = upgraded_entry(stored | {"momenta": {}}, "gradient")
    assert (without_momentum["engine"], without_momentum["shared"]) == ("gradient", None)


def test_what_is_stored_today_is_left_as_it_is():
    entry = {"version": 2, "engine": "round", "size": 2, "job_size": 3, "batch_size": 8, "ranks": []}
    entry["optimizer_settings"] = [[{"lr": 0.1}]]
    entry["digests"] = {"weight": "0123"}
    assert upgraded_entry(entry, "gradient") == entry
    agreed = {"theta": {}, "momenta": {}, "changed": ["a"], "edited": ["b"], "has_new_edits": True}
    shared = {"agreed": agreed, "round_start": 4}
    own = {"is_edited": True, "local": {}, "edits": {"edited": ["b"]}, "thawed": {}, "mid_round": True}
    own |= {"on_the_way": [], "sent": 7}
    assert upgraded_rank_state(shared, own) == (shared, own)
