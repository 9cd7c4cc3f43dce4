"""Answers ``synclab plan`` in the terminal, and on a page with what-if plots."""

from dataclasses import dataclass, replace
from pathlib import Path

from synclab.lab.cluster.description import MAX_EMULATED_WORKERS, Cluster
from synclab.lab.config.derive import completed, split_step_time
from synclab.lab.config.resolve import with_devices
from synclab.lab.config.slowness import with_slowness
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Run
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.plain_tables import aligned
from synclab.lab.planning import hub, what_if
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.history import History
from synclab.lab.planning.needs import Needs
from synclab.lab.planning.question import Flags, Workload, setting_of
from synclab.lab.planning.ranking import Entry, Ranking, entries_of, with_times
from synclab.lab.report.pages import render
from synclab.lab.report.python_line import python_for
from synclab.lab.report.records import label_of
from synclab.lab.units import format_bandwidth, format_bytes
from synclab.planner.setting import Setting

PAGE = Path("results", "plan.html")


@dataclass(frozen=True)
class _Question:
    """A command line of ``synclab plan``, in the planner's terms."""

    workload: Workload
    cluster: Cluster
    setting: Setting
    candidates: list[Candidate]
    history: History
    unsuited: dict[str, str]
    """The algorithms that cannot train on the data as the task deals it: the reason, by label."""


def _question(runs: list[Run], flags: Flags) -> _Question:
    step_seconds = flags.step_seconds
    batch_size = flags.batch_size
    bare = bool(flags.parameters or flags.model)
    spec = runs[0].spec
    cluster = spec.cluster
    if cluster.launcher == "local" and "auto" in (cluster.accelerator, cluster.devices_per_node):
        cluster = with_devices(cluster)
    on_gpus = cluster.accelerator != "cpu" and (cluster.launcher != "emulated" or bare)
    history = History(None if bare else spec.task)
    if flags.model and step_seconds:
        layout, frozen = hub.parameters_of(flags.model, flags.lora_rank)
        workload = Workload(
            flags.model, layout, batch_size, split_step_time(step_seconds, batch_size), 1, frozen
        )
    elif flags.parameters and step_seconds:
        workload = Workload.of_size(flags.parameters, batch_size, split_step_time(step_seconds, batch_size))
    else:
        # A task's own step time is that of an emulated device.
        measured = None if cluster.launcher == "emulated" else history.batch_seconds(on_gpus=on_gpus)
        workload = _workload(spec, step_seconds or measured)
    task = spec.task.model_copy(update={"step_time": workload.step_time})
    cluster = with_slowness(cluster, task, workload.batch_size, workload.layout.count)
    setting = setting_of(workload, cluster, on_gpus=on_gpus)
    needs = Needs(workload, flags)
    rooms = needs.rooms(setting.devices, on_gpus=on_gpus)
    setting = replace(setting, rooms=rooms, value_bytes=needs.value_bytes)
    candidates = []
    unsuited = {}
    for run in runs:
        if python_for(flags.integration, run.spec) is None:
            continue
        candidate = Candidate.of(label_of(run), run.spec.model_copy(update={"cluster": cluster}))
        if reason := _unsuited_reason(candidate):
            unsuited[candidate.label] = reason
        else:
            candidates.append(candidate)
    if not candidates:
        raise UsageError(" ".join(f"{label}: {reason}" for label, reason in unsuited.items()))
    return _Question(workload, cluster, setting, candidates, history, unsuited)


def _unsuited_reason(candidate: Candidate) -> str | None:
    """Why the candidate cannot train on the data as the task deals it, or None."""
    spec = candidate.spec
    if spec.mismatch_of_data or spec.own_data or spec.task.partition is None:
        return spec.mismatch_of_data
    if candidate.stated is not None and candidate.stated.balance == "batch":
        return "It moves samples between workers, and task.partition gives each its own."
    return None


def stand_ins(runs: list[Run], flags: Flags) -> dict[str, RunSpec]:
    """The runs that a pilot is to train, under each candidate's label."""
    asked = _question(runs, flags)
    if asked.setting.workers > MAX_EMULATED_WORKERS:
        raise UsageError(
            f"A pilot trains on this machine, which can stand in for at most {MAX_EMULATED_WORKERS} devices. "
            "Leave out --pilot, or plan for a smaller cluster."
        )
    found = {candidate.label: candidate.stand_in(asked.setting) for candidate in asked.candidates}
    return {label: completed([spec])[0] for label, spec in found.items() if spec is not None}


def plan(runs: list[Run], flags: Flags, piloted: dict[str, float]) -> str:
    """Rank the runs' algorithms, write the page, and return the text for the terminal.

    ``piloted`` holds the steps that a pilot found, as multiples of DDP's, under the candidates' labels.
    """
    asked = _question(runs, flags)
    cluster = asked.cluster
    setting = asked.setting
    needs = Needs(asked.workload, flags)
    try:
        predicted = entries_of(asked.candidates, setting)
    except ValueError as error:
        raise UsageError(f"On the cluster {cluster.name!r}: {error}") from None
    too_large = [entry.candidate.label for entry in predicted if not _fits(entry)]
    if len(too_large) == len(predicted):
        raise UsageError(
            f"The model, its gradient and the optimiser take {format_bytes(needs.bytes_alone)}, and no "
            "algorithm fits beside them in --memory. Train fewer parameters, or shard the model in each node."
        )
    entries = [entry for entry in predicted if entry.candidate.label not in too_large]
    timed = [with_times(entry, asked.history, piloted) for entry in entries]
    # If only one node alone had a time, it would win for want of rivals.
    has_rival = any(entry.seconds_to_target for entry in timed if entry.method.scope == "cluster")
    ranking = Ranking(timed if has_rival or cluster.nodes == 1 else entries, setting, flags.integration)

    unsupported = [run for run in runs if python_for(flags.integration, run.spec) is None]
    left_out = {
        "their costs are not known": [
            candidate.label for candidate in asked.candidates if candidate.stated is None
        ],
        "they do not suit the task's partition": list(asked.unsuited),
        "they do not fit the memory": too_large,
        "only Lightning has them": [label_of(run) for run in unsupported],
    }
    notes = ranking.findings
    notes += [f"Left out, since {why}: {', '.join(labels)}." for why, labels in left_out.items() if labels]
    notes.append(needs.alone_in_words)
    for pick in ranking.picks.values():
        notes.append(needs.in_words(pick.candidate.label, pick.method, pick.setting))

    title = _title(asked)
    plots = _plots(asked, [entry.candidate for entry in entries])
    write_text(PAGE, render("plan.html", title=title, ranking=ranking, notes=notes, **plots))
    lines = [title, ranking.basis, "", *aligned(ranking.rows), "", *notes, f"What if: {PAGE}", ""]
    return "\n".join(lines + [f"{sentence}\n    {python}" for sentence, python in ranking.advice])


def _title(asked: _Question) -> str:
    workload = asked.workload
    cluster = asked.cluster
    setting = asked.setting
    where = cluster.in_words()
    if cluster.launcher != "emulated" and cluster.nodes > 1:
        where += f", {format_bandwidth(cluster.network.bandwidth)} links"
    return (
        f"Predicted for {workload.name} ({workload.layout.count:,} trained parameters, batches of "
        f"{setting.batch_size}, {1e3 * setting.step_seconds.min():,.0f} ms a step on the fastest device) on "
        f"{where}, with codecs on {'GPUs' if setting.on_gpus else 'CPUs'}."
    )


def _plots(asked: _Question, candidates: list[Candidate]) -> dict[str, str]:
    """The page's what-if plots, as SVG."""
    setting = asked.setting
    # The plots are of real nodes, which share no cores. Even a single one would reach others by the network.
    real = asked.cluster.model_copy(update={"launcher": "torchrun"})
    if real.nodes == 1:
        real = real.with_node_in_front()
    linked = replace(
        setting_of(asked.workload, real, on_gpus=setting.on_gpus),
        slopes=setting.slopes,
        overheads=setting.overheads,
        devices=setting.devices,
        rooms=setting.rooms,
        value_bytes=setting.value_bytes,
    )
    answers = what_if.WhatIf.of(candidates, linked, asked.cluster.network.bandwidth)
    return {"winners": what_if.winners(answers), "scaling": what_if.scaling(answers)}


def _fits(entry: Entry) -> bool:
    method = entry.method
    setting = entry.setting
    return (setting if method.scope == "cluster" else setting.fastest(method.scope)).holds(method)


def _workload(spec: RunSpec, step_seconds: float | None) -> Workload:
    (spec,) = completed([spec])
    step_time = split_step_time(step_seconds, spec.batch_size) if step_seconds else spec.task.step_time
    if step_time is None:
        raise UsageError(
            f"Nothing says how long a batch of {spec.task.name!r} takes on a device of speed 1. Give it as "
            "--step-time 200ms, or train the task once with cluster=local algorithm=single."
        )
    return Workload.of_task(spec.task, spec.batch_size, step_time)
