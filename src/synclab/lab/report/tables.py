"""The report's tables: summary.csv, and the ranking that the terminal and the page share."""

import math

from synclab._bcube import bcube_radix
from synclab.lab.cluster.description import Cluster
from synclab.lab.plain_tables import aligned, as_csv
from synclab.lab.report import churn
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record
from synclab.lab.report.standings import LEGEND, Standings
from synclab.lab.runs.folder import Quality
from synclab.lab.units import format_bytes

SUMMARY_FORMAT = 1


def summary_csv(records: list[Record]) -> str:
    """The text of summary.csv: a row for each run."""
    swept = list(dict.fromkeys(key for record in records for key in record.swept | record.tuned))
    return as_csv([_row(record, swept) for record in records])


def _row(record: Record, swept: list[str]) -> dict[str, object]:
    spec = record.spec
    result = record.result
    last = result.curve[-1] if result.curve else None
    row: dict[str, object] = {
        "task": spec.task.name,
        "cluster": spec.cluster.name,
        "algorithm": spec.algorithm.name,
        "seed": spec.seed,
        **{key: (record.swept | record.tuned).get(key) for key in swept},
        "status": result.status,
        "reason": record.reason,
        "timing": spec.timing,
        "valid": result.valid,
        "metric": spec.task.metric,
        "target": spec.task.target,
        "final_value": record.evaluation.value,
        "time_to_target_s": result.seconds_to_target,
        "ideal_time_s": record.ideal_seconds,
        "train_time_s": last.seconds if last else None,
        "bytes_sent": last.bytes_sent if last else None,
        "steps_to_target": result.target_step,
        "run": record.folder,
        "format": SUMMARY_FORMAT,
        **churn.columns(result),
    }
    return row if result.quality is None else row | _of_quality(result.quality)


def _of_quality(quality: Quality) -> dict[str, object]:
    """The columns that a race to DDP's quality adds to the summary, or replaces in it."""
    return {
        "target": None,
        "steps_to_target": round(quality.steps) if quality.reached else None,
        # R: the time of an all-reduce, in balanced steps.
        "slowness": quality.slowness,
        "ddp_loss": quality.ddp_loss,
        "loss_over_ddp": quality.gap,
        "training": quality.obtained,
    }


def ranking_rows(race: Race) -> list[list[str]]:
    """A header, then a row for each algorithm."""
    task = race.example.spec.task
    # The columns "at end" are needed if any run trained past the target, or missed it.
    has_misses = any(record.result.at_target is None for record in race.records if record.is_rankable)
    shows_ends = has_misses or not task.stop_at_target
    header = ["", "algorithm", "time to target", "gain over DDP", "time / ideal"]
    header += ["steps to target", "sent to target"]
    if shows_ends:
        header += ["steps at end", "sent at end", f"test {task.metric} at end"]
    else:
        header.append(f"test {task.metric}")
    rows = [header]
    for place, entrant in enumerate(race.entrants, start=1):
        gain = race.gain(entrant)
        times_ideal = race.times_ideal(entrant)
        value = entrant.test_value
        counts = [f"{entrant.to_target('step'):.0f}", format_bytes(entrant.to_target("bytes_sent"))]
        rows.append(
            [
                str(place) if entrant.finished else "",
                entrant.label + (" *" if entrant.baseline else ""),
                entrant.outcome,
                "" if gain is None else f"{gain:.2f}×",
                "" if times_ideal is None else f"{times_ideal:.2f}×",
                *(counts if entrant.finished else ["", ""]),
                *(_at_end(entrant) if shows_ends else []),
                "" if value is None else f"{value:.4f}",
            ]
        )
    if all(entrant.test_value is None for entrant in race.entrants):
        # The task has no test split.
        rows = [row[:-1] for row in rows]
    _add_hardware(rows, race)
    return rows


def _at_end(entrant: Entrant) -> list[str]:
    if entrant.typical is None:
        return ["", ""]
    return [
        f"{entrant.at_end(lambda end: end.step):.0f}",
        format_bytes(entrant.at_end(lambda end: end.bytes_sent)),
    ]


def _add_hardware(rows: list[list[str]], race: Race) -> None:
    """Append each entrant's network, switches and cables to the rows, if any has several ports."""
    clusters = [entrant.records[0].spec.used_cluster for entrant in race.entrants]
    if all(cluster.network.ports == 1 for cluster in clusters):
        return
    bcubes = (cluster for cluster in clusters if cluster.network.topology == "bcube")
    radix = next((bcube_radix(bcube.nodes, bcube.network.ports) for bcube in bcubes), None)
    rows[0] += ["network", "switches" if radix is None else f"{radix}-port switches", "cables"]
    for row, cluster in zip(rows[1:], clusters, strict=True):
        row += [cluster.wiring_in_words() if cluster.nodes > 1 else "", *map(str, hardware(cluster, radix))]


def hardware(cluster: Cluster, radix: int | None) -> tuple[int, int]:
    """The cluster's numbers of switches and of cables.

    With a ``radix``, a network in which all nodes reach each other counts as a Fat-Tree of switches with that
    many ports, as in BML's paper. That has 5 switch ports and 3 cables for each node.
    """
    nodes = cluster.nodes
    ports = cluster.network.ports
    if nodes == 1:
        return 0, 0
    if radix is None or cluster.network.topology == "bcube":
        return ports * len(cluster.network.switches(nodes, 0)), ports * nodes
    return ports * math.ceil(5 * nodes / radix), ports * 3 * nodes


def choice_lines(race: Race) -> list[str]:
    """What each strategy that chooses for itself has chosen, which is the first line of its explanation."""
    choosers = (entrant for entrant in race.entrants if entrant.choice)
    return [f"   {entrant.typical_label}: {entrant.choice.splitlines()[0]}" for entrant in choosers]


def standings_lines(all_standings: list[Standings]) -> list[str]:
    """The terminal's ranking of the races to DDP's quality."""
    lines = []
    for standings in all_standings:
        lines += ["", f"{standings.title}. {standings.conditions}"]
        lines += [f"! {warning}" for warning in standings.warnings]
        lines += ["", *aligned(standings.rows()), f"   {LEGEND}", *choice_lines(standings.race)]
        lines += ["", standings.verdict]
        if standings.winner:
            lines.append(f"    {standings.winner.entrant.python}")
    return lines


def ranking_lines(races: list[Race]) -> list[str]:
    """The terminal's ranking of the races to a stated target."""
    lines = []
    for race in races:
        lines += ["", f"{race.title}. {race.conditions}"]
        for record in race.records:
            if record.reason:
                lines.append(f"! {record.label}, seed {record.spec.seed}: {record.reason}")
        lines += ["", *aligned(ranking_rows(race))]
        if any(entrant.baseline for entrant in race.entrants):
            lines.append("   * a baseline")
        lines += choice_lines(race)
        lines += ["", race.verdict]
        if race.winner:
            lines.append(f"    {race.winner.python}")
    return lines
