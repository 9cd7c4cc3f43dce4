"""Upgrades the state that earlier releases stored, so that all other code knows only today's format.

synclab's *entry* is the same in every kind of checkpoint: it is the key "synclab" of a Lightning checkpoint
and of a loop's ``checkpoint.pt``, and the whole of the Hugging Face Trainer's ``synclab.pt``. A *rank state*
lies in the entry or in that rank's own file. ``SavedState`` passes both through this module as it loads them.

The releases differ from today as follows, and tests/released holds files that each of them wrote.

- 8528d6f wrote format 1. Its entry holds all rank states, and does not give the job's size.
- e998c05 wrote format 2 with fewer keys. Its elastic jobs had an entry of their own. Of a wrapper such as
  Lookahead, its loops and its Trainer stored only the optimiser inside.

``synclab.core.partial.migration`` converts the state of partial averaging's earlier update rule.
"""

from torch.optim import Optimizer

from synclab.core.algorithm import State


def upgraded_entry(entry: State, state_name: str) -> State:
    """A checkpoint's entry with today's keys. ``state_name`` is that of the algorithm that loads it."""
    if entry["engine"] == "elastic":
        entry = _from_elastic_entry(entry, state_name)
    size = entry.get("size") or len(entry["ranks"])
    sizes: State = {"size": size, "job_size": size, "batch_size": None}
    return sizes | {"optimizer_settings": [], "digests": {}} | entry


def optimizer_that_saved(state: State, optimizer: Optimizer) -> Optimizer:
    """``optimizer``, or the one that it wraps if ``state`` does not have the wrapper's keys."""
    inner = getattr(optimizer, "optimizer", None)
    if isinstance(inner, Optimizer) and state.keys() != optimizer.state_dict().keys():
        return optimizer_that_saved(state, inner)
    return optimizer


def upgraded_rank_state(shared: State | None, own: State) -> tuple[State | None, State]:
    """One rank's shared state and own state, with today's keys."""
    own = {"is_edited": False} | own
    if shared is None:
        # It was saved before training had started.
        return None, own
    own = {"local": {}, "edits": {}} | own
    if "choice" in shared:
        # The state is Auto's, and also holds that of the algorithm that it has chosen.
        shared = {"lockstep_reason": None} | shared
    if "agreed" in shared and "round_start" in shared:
        return _upgraded_model_averaging(shared, own)
    return shared, own


def _from_elastic_entry(entry: State, state_name: str) -> State:
    """e998c05's elastic jobs stored only an outer momentum, which is empty unless they averaged models."""
    if entry["momenta"]:
        return entry | {"engine": "round", "shared": {"agreed": {"momenta": entry["momenta"]}}, "ranks": []}
    return entry | {"engine": state_name, "shared": None, "ranks": []}


def _upgraded_model_averaging(shared: State, own: State) -> tuple[State, State]:
    agreed = {"changed": [], "edited": [], "has_new_edits": False} | shared["agreed"]
    # A replica had weights of its own only in mid-round.
    own = {"thawed": {}, "mid_round": bool(own["local"])} | own
    if "on_the_way" in own:
        # Fragments were not counted, but a fragment in flight shows that the first has been sent.
        own.setdefault("sent", 1 if own["on_the_way"] else 0)
    return shared | {"agreed": agreed}, own
