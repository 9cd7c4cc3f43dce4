"""The messages in which ``Auto`` tells the user what it has chosen and why, and how training is going."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from synclab.core.partial.budget import Plan
from synclab.core.partial.observations import Observations
from synclab.core.spec import Spec
from synclab.planner.choice import MARGIN, Choice, Constraints, choose
from synclab.planner.memory import peak_memory
from synclab.planner.prediction import Prediction, predict
from synclab.planner.setting import NodeSite, Setting
from synclab.planner.steps import guessed_step_ratio

# Waiting, transfer and coding are named if they take more than this share of a step.
_NOTABLE_SHARE = 0.05
# Far nodes that are predicted to gain less than this factor may well lose. The guess leaves out the start and
# the last mean over the slow link, and much of what sites add to a step. On the laboratory's transformer it
# errs by this much.
_DOUBTFUL_GAIN = 1.1


def explain(
    choice: Choice,
    setting: Setting,
    constraints: Constraints,
    lossy_constraints: Constraints,
    unbalanced_because: str | None,
) -> str:
    """The message for a new choice: what was measured and predicted, and what the user could change.

    Args:
        choice: What was chosen.
        setting: The measured model and cluster.
        constraints: What the choice was allowed.
        lossy_constraints: What it would have been allowed with ``lossy=True``.
        unbalanced_because: Why batches must stay equal, or None.
    """
    chosen = predict(choice.method, setting)
    ddp = predict(Spec(), setting)
    fastest = setting.step_seconds.min()
    slowest = setting.step_seconds.max()
    link = "the slowest link" if setting.sites else "a link"
    lines = [
        f"synclab chose {choice.python}.",
        f"Measured: devices take {_ms(fastest)} to {_ms(slowest)} for a step alone, and {link} carries "
        f"{_megabits(setting.bytes_per_second)}.",
        f"Predicted: {_ms(chosen.seconds)} a step{_overheads(chosen)}, against DDP's "
        f"{_ms(ddp.seconds)}{_overheads(ddp)}.",
    ]
    lines += [_site_in_words(site, setting) for site in setting.sites]
    if choice.balance:
        lines.append("Batch sizes follow speeds.")
    elif unbalanced_because and chosen.waiting > (MARGIN - 1) * chosen.seconds:
        lines.append(f"Batch sizes stay equal. {unbalanced_because}")
    if choice.partial:
        more = guessed_step_ratio(choice.method, chosen.every, setting.workers, setting) - 1
        lines.append(
            f"It will average {_frequency(chosen.every, chosen.bits)}, and follow the link. "
            f"Its updates are not DDP's: at a guess, DDP's quality takes {more:.0%} more steps."
        )
        if setting.sites:
            lines.append("Each site sends one sum, and averages more often among its own nodes.")
    if not choice.accelerate:
        shortage = _shortage(Choice(partial=True).method, setting)
        lines.append(f"It only averages, which learns more slowly. With lead and boost it {shortage}")
    if constraints.lossy and constraints.lockstep_reason and choice.codec:
        lines.append(
            f"Gradients are compressed, and the replicas stay identical. {constraints.lockstep_reason}"
        )
    elif constraints.lossy and constraints.lockstep_reason and constraints.codecs:
        coded = Choice(codec=constraints.codecs[-1]).method
        if not setting.holds(coded):
            shortage = _shortage(coded, setting)
            lines.append(f"{constraints.lockstep_reason} Gradients go uncompressed, since a codec {shortage}")
    if not constraints.lossy:
        other = choose(setting, replace(lossy_constraints, lossy=True))
        gain = chosen.seconds / predict(other.method, setting).seconds
        if gain > MARGIN:
            lines.append(f"lossy=True would make steps {gain:.1f}× as fast, with {other.python}.")
        else:
            lines.append("lossy=True would gain nothing.")
    alone = predict(Spec(scope="node"), setting)
    if len(setting.devices) > 1 and not setting.own_data and alone.throughput > chosen.throughput:
        gain = alone.throughput / chosen.throughput
        lines.append(f"The fastest node alone would train on {gain:.1f}× as many samples a second.")
    elif (harm := harmful_nodes(setting, constraints)) is not None:
        lines.append(harm)
    return "\n  ".join(lines)


def harmful_nodes(setting: Setting, constraints: Constraints) -> str | None:
    """A sentence that names the nodes without which training is predicted to end sooner, or None.

    It tries the cluster without its slowest node, and each site alone. With lossy updates, it also names far
    nodes whose predicted gain is too small to trust. A node with data of its own is always needed.
    """
    nodes = range(len(setting.devices))
    if len(nodes) < 3 or setting.own_data:
        return None
    slowest = int(np.repeat(nodes, setting.devices)[setting.step_seconds.argmax()])
    sites = [list(site.nodes) for site in setting.sites]
    subsets = [[node for node in nodes if node != slowest], *sites]

    def seconds(kept: Sequence[int]) -> float:
        """The time in which the nodes ``kept`` make the progress of one step of DDP on the whole cluster."""
        smaller = setting.only(kept)
        method = choose(smaller, constraints).method
        step = predict(method, smaller)
        drift = guessed_step_ratio(method, step.every, smaller.workers, smaller)
        return step.seconds * drift * guessed_step_ratio(Spec(), 1, smaller.workers, setting)

    kept = min(subsets, key=seconds)
    gain = seconds(nodes) / seconds(kept)
    others = [setting.name_of(node) for node in nodes if node not in kept]
    if gain > MARGIN:
        subject = "One node does" if len(others) == 1 else f"{len(others)} nodes do"
        return (
            f"{subject} more harm than good. Without {', '.join(others)}, training is predicted to reach "
            f"the same quality {gain:.1f}× as soon."
        )
    if constraints.lossy and kept in sites and gain * _DOUBTFUL_GAIN > 1:
        subject = "One far node" if len(others) == 1 else f"{len(others)} far nodes"
        return (
            f"{subject} may do more harm than good. Without {', '.join(others)}, training is predicted to "
            f"take {1 / gain:.2f}× as long, which is within the guess's error. Time both."
        )
    return None


def _site_in_words(site: NodeSite, setting: Setting) -> str:
    names = ", ".join(map(setting.name_of, site.nodes))
    return (
        f"These nodes are a site, and reach each other at {_megabits(site.inside.bytes_per_second)}: {names}."
    )


def observed(step: int, plan: Plan, seen: Observations) -> str:
    """The message on partial averaging's progress: how often it averages, and what that costs in loss."""
    lines = [f"synclab, at step {step:,}: averaging {_frequency(plan.every, plan.bits)}."]
    if math.isfinite(seen.loss_bound):
        lines.append(
            f"Measured: drift has kept the replicas' loss {seen.drift_loss:.2g} from that of their mean. "
            f"Expect a final loss that is at most {seen.loss_bound:.2g} above DDP's."
        )
    elif seen.is_mixed:
        lines.append("Between sites, synclab cannot bound the loss. DDP's quality may take more steps.")
    else:
        lines.append(
            f"So far that is {seen.passes:.1f} times in all, which is too few to bound the loss. "
            "A training that ends soon may end well above DDP's."
        )
    if seen.is_slowed:
        lines.append(
            f"The replicas are {seen.spread:.0%} of the weights' length apart, which is too far for this "
            f"link. Each now takes {seen.pace:.0%} of its optimiser's step."
        )
    return "\n  ".join(lines)


def _shortage(method: Spec, setting: Setting) -> str:
    """The end of a sentence about a method that does not fit: "needs … MB of memory, and rank … has …"."""
    placements = [room.placed(method, setting.workers, setting.job_facts) for room in setting.rooms]
    rank = placements.index(None)
    room = setting.rooms[rank]
    needed = peak_memory(method, setting.workers, setting.job_facts)
    if room.host is None:
        kind = "memory"
        wanted = needed.total
        free = room.device
    elif needed.host > room.host:
        kind = "host memory"
        wanted = needed.host
        free = room.host
    else:
        kind = "device memory"
        wanted = needed.device
        free = room.device
    megabytes_a_copy = 4e-6 * setting.layout.count
    wanted *= megabytes_a_copy
    free *= megabytes_a_copy
    return f"needs {wanted:,.1f} MB of {kind}, and rank {rank} has {free:,.1f} MB to spare."


def _frequency(every: float, bits: int) -> str:
    decimals = 1 if every < 10 else 0
    when = "at every step" if every < 1.05 else f"once in {every:,.{decimals}f} steps"
    return f"each weight {when}, in {bits} bits"


def _megabits(bytes_per_second: float) -> str:
    decimals = 1 if bytes_per_second < 1.25e6 else 0
    return f"{8e-6 * bytes_per_second:,.{decimals}f} Mbit/s"


def _ms(seconds: float) -> str:
    decimals = 0 if seconds >= 0.01 else 1
    return f"{1e3 * seconds:,.{decimals}f} ms"


def _overheads(prediction: Prediction) -> str:
    """A parenthesis with the notable parts of a step that are not computation, or an empty string."""
    parts = {"waiting": prediction.waiting, "transfer": prediction.transfer, "coding": prediction.coding}
    large = [
        f"{_ms(part)} of {name}" for name, part in parts.items() if part > _NOTABLE_SHARE * prediction.seconds
    ]
    return f" ({', '.join(large)})" if large else ""
