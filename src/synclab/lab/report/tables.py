"""The summary file, and the ranking that the terminal and the page share."""

import math
from typing import Any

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
    swept = list(dict.fromkeys(key for record in records for key in record.swept | record.tuned))
    return as_csv([_row(record, swept) for record in records])


def _row(record: Record, swept: list[str]) -> dict[str, Any]:
    spec = record.spec
    result = record.result
    last = result.curve[-1] if result.curve else None
    row = {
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
        "train_time_s": last and last.seconds,
        "bytes_sent": last and last.bytes_sent,
        "steps_to_target": result.target_step,
        "run": record.folder,
        "format": SUMMARY_FORMAT,
        **churn.columns(result),
    }
    return row if result.quality is None else row | _of_quality(result.quality)


def _of_quality(quality: Quality) -> dict[str, Any]:
    return {
        "target": None,
        "steps_to_target": round(quality.steps) if quality.reached else None,
        "slowness": quality.slowness,
        "ddp_loss": quality.ddp_loss,
        "loss_over_ddp": quality.gap,
        "training": quality.obtained,
    }


def ranking_rows(race: Race) -> list[list[str]]:
    """A header, then a row for each algorithm."""
    task = race.example.spec.task
    # A run that stops at the target ends there, unless it misses.
    ends_apart = not task.stop_at_target or any(
        record.result.at_target is None for each in race.entrants for record in each.counted
    )
    rows = [["", "algorithm", "time to target", "gain over DDP", "time / ideal"]]
    rows[0] += ["steps to target", "sent to target", *["steps at end", "sent at end"] * ends_apart]
    rows[0].append(f"test {task.metric}{' at end' * ends_apart}")
    for place, entrant in enumerate(race.entrants, start=1):
        gain = race.gain(entrant)
        distance = race.distance(entrant)
        value = entrant.test_value
        counts = [f"{entrant.to_target('step'):.0f}", format_bytes(entrant.to_target("bytes_sent"))]
        rows.append(
            [
                str(place) if entrant.finished else "",
                entrant.label + (" *" if entrant.baseline else ""),
                entrant.outcome,
                "" if gain is None else f"{gain:.2f}×",
                "" if distance is None else f"{distance:.2f}×",
                *(counts if entrant.finished else ["", ""]),
                *(_at_end(entrant) if ends_apart else []),
                "" if value is None else f"{value:.4f}",
            ]
        )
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
    clusters = [entrant.records[0].spec.used_cluster for entrant in race.entrants]
    if all(cluster.network.ports == 1 for cluster in clusters):
        return
    bcubes = (each for each in clusters if each.network.topology == "bcube")
    radix = next((bcube_radix(each.nodes, each.network.ports) for each in bcubes), None)
    rows[0] += ["network", "switches" if radix is None else f"{radix}-port switches", "cables"]
    for row, cluster in zip(rows[1:], clusters, strict=True):
        row += [cluster.wiring_in_words() if cluster.nodes > 1 else "", *map(str, hardware(cluster, radix))]


def hardware(cluster: Cluster, radix: int | None) -> tuple[int, int]:
    """Switches and cables. With a radix, full networks count as Fat-Trees, as in BML's paper."""
    nodes = cluster.nodes
    ports = cluster.network.ports
    if nodes == 1:
        return 0, 0
    if radix is None or cluster.network.topology == "bcube":
        return ports * len(cluster.network.switches(nodes, 0)), ports * nodes
    return ports * math.ceil(5 * nodes / radix), ports * 3 * nodes


def choice_lines(race: Race) -> list[str]:
    """The first line of an explanation names the choice."""
    chose = (each for each in race.entrants if each.choice)
    return [f"   {each.typical_label}: {each.choice.splitlines()[0]}" for each in chose]


def standings_lines(standings: list[Standings]) -> list[str]:
    lines = []
    for each in standings:
        lines += ["", f"{each.title}. {each.conditions}", *(f"! {warning}" for warning in each.warnings)]
        lines += ["", *aligned(each.rows()), f"   {LEGEND}", *choice_lines(each.race), "", each.verdict]
        lines += [f"    {each.winner.entrant.python}"] if each.winner else []
    return lines


def ranking_lines(races: list[Race]) -> list[str]:
    lines = []
    for race in races:
        lines += ["", f"{race.title}. {race.conditions}"]
        lines += [
            f"! {each.label}, seed {each.spec.seed}: {each.reason}" for each in race.records if each.reason
        ]
        lines += [
            "",
            *aligned(ranking_rows(race)),
            "   * a baseline",
            *choice_lines(race),
        ]
        lines += ["", race.verdict, *([f"    {race.winner.python}"] if race.winner else [])]
    return lines
