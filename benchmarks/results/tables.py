"""The Markdown tables of the studies that race to DDP's quality."""

import re
import statistics

from benchmarks.results.pages import Picture
from synclab.lab.papers.claims import FEWEST_SEEDS
from synclab.lab.report import against_slowness, drawing
from synclab.lab.report.build import environment_of
from synclab.lab.report.races import Race
from synclab.lab.report.standings import Standing, Standings
from synclab.lab.units import format_bytes, format_duration

_NOTES = {
    "†": "† was trained at the CPU's own speed, and its steps were multiplied by a timed step.",
    ">": "\\> had not reached DDP's quality at the longest length tried.",
    "[": "Brackets give the number of seeds, where that is below three.",
}


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def machines(races: list[Race]) -> str:
    """A sentence that names the hardware and the versions behind these runs."""
    facts = environment_of([record for race in races for record in race.records])
    wanted = ("processor", "cores", "python", "torch", "pytorch-lightning")
    return f"Machines: {'; '.join(f'{key} {facts[key]}' for key in wanted if key in facts)}."


def to_quality(races: list[Race]) -> list[str]:
    """Times as multiples of the ideal: a row for each race, and a column for each algorithm."""
    present = {record.spec.algorithm.name for race in races for record in race.records}
    columns = {name: title for name, title in against_slowness.NAMES.items() if name in present}
    rows = []
    for standings in map(Standings, races):
        ideals = [run.ideal_seconds for standing in standings.ranked for run in standing.by_seed.values()]
        ideal = f"{statistics.median(ideals):.1f} s" if ideals else ""
        slowness = float(f"{standings.slowness:.3g}")
        cells = [_cell(standings.named(name)) for name in columns]
        rows.append([_setting(standings.race), f"{slowness:,g}", ideal, *cells])
    text = table(["", "R", "ideal", *columns.values()], rows)
    sentences = [
        "Time to DDP's quality over the ideal time, **emulated**: the median and range of three seeds."
    ]
    sentences += [note for mark, note in _NOTES.items() if mark in text]
    return [text, " ".join([*sentences, machines(races)])]


def to_quality_with_bounds(races: list[Race]) -> list[str]:
    """The same table, and how Auto's final loss compared with the bound that it had given half-way."""
    gaps = []
    bounds = []
    held = 0
    for record in (record for race in races for record in race.records):
        quality = record.result.quality
        if record.spec.algorithm.name != "auto" or quality is None:
            continue
        for attempt in quality.attempts:
            if attempt.steps != record.spec.task.steps or attempt.loss is None:
                continue
            gaps.append(attempt.loss - quality.ddp_loss)
            if attempt.loss_bound is not None:
                bounds.append(attempt.loss_bound)
                held += gaps[-1] <= attempt.loss_bound
    if not bounds:
        return to_quality(races)
    return [
        *to_quality(races),
        f"At DDP's own length, `Auto` ended from {min(gaps):+.3f} to {max(gaps):+.3f} over DDP's loss. "
        f"Half-way through {len(bounds)} of these {len(gaps)} runs, it predicted an upper limit for that, "
        f"from {min(bounds):.3f} to {max(bounds):.3f}. Of those, {held} ended within it.",
    ]


def headline(races: list[Race]) -> list[str | Picture]:
    (panels,) = against_slowness.series(list(map(Standings, races))).values()
    svg = drawing.as_svg(against_slowness.draw, panels)
    return [*to_quality(races), Picture("headline", "Time to DDP's quality against R", svg)]


def own_data(races: list[Race]) -> list[str]:
    """A row for each task and cluster, with each seed's figures."""
    rows = []
    for race in races:
        spec = race.example.spec
        records = sorted(race.records, key=lambda record: record.spec.seed)
        qualities = [record.result.quality for record in records if record.result.quality is not None]
        multiples = []
        for quality in qualities:
            multiple = f"{quality.seconds / quality.ideal_seconds:.2f}"
            multiples.append(multiple if quality.reached else f"> {multiple}")
        steps = [f"{quality.steps:.0f}" for quality in qualities]
        gaps = ["diverged" if quality.gap is None else f"{quality.gap:+.3f}" for quality in qualities]
        ideal = f"{qualities[0].ideal_seconds:.1f} s" if qualities else ""
        cells = [", ".join(figures) for figures in (multiples, steps, gaps)]
        rows.append([f"`{spec.task.name}`", f"`{spec.cluster.name}`", ideal, *cells])
    header = ["task", "cluster", "ideal", "time over the ideal", "steps", "loss over DDP's"]
    return [table(header, rows), machines(races)]


def _cell(standing: Standing | None) -> str:
    if standing is None:
        return ""
    if not standing.has_time:
        return standing.entrant.outcome
    text = standing.multiple.text(".2f")
    if standing.obtained == "unpaced":
        text += "†"
    if len(standing.by_seed) < FEWEST_SEEDS:
        text += f" [{len(standing.by_seed)}]"
    tuned = standing.entrant.records[0].tuned
    return ", ".join([text, *(f"{key.rpartition('.')[2]} {value}" for key, value in tuned.items())])


def _setting(race: Race) -> str:
    """The task, the devices, and whatever else sets this race apart."""
    spec = race.example.spec
    network = spec.cluster.network
    words = [f"`{spec.task.name}`", against_slowness.devices_in_words(spec.cluster)]
    words += re.findall(r"task\.model\.((?:width|optimizer)=\w+)", race.title)
    if network.sites or network.changes:
        words.append(f"`{spec.cluster.name}`")
    if network.latency:
        words.append(f"{format_duration(network.latency)} latency")
    if network.burst:
        words.append(f"bursts of {format_bytes(network.burst)}")
    return ", ".join(words)
