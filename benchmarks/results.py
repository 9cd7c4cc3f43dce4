"""Rewrites the marked parts of docs/results.md, and its plots, from the runs in results/.

python benchmarks/results.py [STUDY ...] [key=value ...]

The studies are headline, other_models, changing_link, held_out, optimizers, frontier, shakespeare, own_data,
places, peers and papers.
`make results` runs the studies first. Give the overrides that they ran under, if any changed a setting.
"""

import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from synclab.lab import papers
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.papers.claims import RULE
from synclab.lab.papers.figures import a_step, by_seed, is_cut_short, middle
from synclab.lab.report import against_slowness, curves, drawing, plots
from synclab.lab.report.build import environment_of, finished
from synclab.lab.report.races import Entrant, Race, races_of, scalings
from synclab.lab.report.standings import Standing, Standings
from synclab.lab.runs.fingerprints import of_synclab
from synclab.lab.study import Study
from synclab.lab.units import format_bytes, format_duration

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
SOURCE = of_synclab()
# What can change a run's figures. Reports and verdicts are made afresh from the run folders.
TRAINING_CODE = ["src", ":!src/synclab/lab/report", ":!src/synclab/lab/papers"]


def races_in(name: str, overrides: list[str]) -> tuple[list[Race], int]:
    """Of the runs that have ended, and how many have not."""
    catalogue = Catalogue()
    study = Study.plan(name, catalogue, study_axes(catalogue, name, overrides))
    records = finished(study.entries(study.reported()))
    # A paper without a run would leave a hole in the page.
    if not records or {run.paper for run in study.runs.values()} != {each.run.paper for each in records}:
        sys.exit(f"Too few runs have ended. Go on with: synclab run {name}")
    return races_of(records), len(set(study.untrained()) | set(study.reported())) - len(records)


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def picture(name: str, words: str, svg: str) -> str:
    (PAGE.parent / "plots").mkdir(exist_ok=True)
    (PAGE.parent / "plots" / f"{name}.svg").write_text(svg, encoding="utf-8")
    return f"{words}:\n\n![{words}](plots/{name}.svg)"


def to_quality(races: list[Race]) -> str:
    """Multiples of the ideal: a row for each race, and a column for each algorithm."""

    def cell(standing: Standing | None) -> str:
        if standing is None or not standing.by_seed:
            return "not run" if standing is None else standing.entrant.outcome
        seeds = len(standing.by_seed)
        chosen = standing.entrant.records[0].tuned
        return (
            standing.multiple.text(".2f")
            + "†" * (standing.obtained == "unpaced")
            + f" [{seeds}]" * (seeds < 3)
            + "".join(f", {key.rpartition('.')[2]} {value}" for key, value in chosen.items())
        )

    ran = {record.spec.algorithm.name for race in races for record in race.records}
    rows = []
    names = {key: name for key, name in against_slowness.NAMES.items() if key in ran}
    for each in map(Standings, races):
        spec = each.race.example.spec
        standings = list(map(each.named, names))
        ideals = [one.ideal_seconds for standing in each.ranked for one in standing.by_seed.values()]
        where = f"`{spec.task.name}`, {against_slowness.devices_in_words(spec.cluster)}"
        if changed := re.findall(r"task\.model\.((?:width|optimizer)=\w+)", each.race.title):
            where += f", {', '.join(changed)}"
        if spec.cluster.network.sites:
            where += f", `{spec.cluster.name}`"
        if spec.cluster.network.latency:
            where += f", {format_duration(spec.cluster.network.latency)} latency"
        if spec.cluster.network.burst:
            where += f", bursts of {format_bytes(spec.cluster.network.burst)}"
        ideal = f"{statistics.median(ideals):.1f} s" if ideals else ""
        slowness = float(f"{each.slowness:.3g}")
        rows.append([where, f"{slowness:,g}", ideal, *map(cell, standings)])
    timing = " and ".join(sorted({race.example.spec.timing for race in races}))
    note = (
        f"Time to DDP's quality over the ideal time, **{timing}**: the median and range of three seeds, "
        "or of as many as stand in brackets. † was trained unpaced, and multiplied by a timed step. "
        "\\> had not reached DDP's quality at the longest length tried."
    )
    return f"{table(['', 'R', 'ideal', *names.values()], rows)}\n\n{note}"


def with_own_data(races: list[Race]) -> str:
    """A row for each task and cluster, with each seed's figures."""
    rows = []
    for race in races:
        spec = race.example.spec
        records = sorted(race.records, key=lambda record: record.spec.seed)
        found = [record.result.quality for record in records if record.result.quality is not None]
        multiples = [
            f"{'' if each.reached else '> '}{each.seconds / each.ideal_seconds:.2f}" for each in found
        ]
        steps = [f"{each.steps:.0f}" for each in found]
        gaps = [f"{each.gap:+.3f}" for each in found]
        cells = map(", ".join, (multiples, steps, gaps))
        rows.append(
            [f"`{spec.task.name}`", f"`{spec.cluster.name}`", f"{found[0].ideal_seconds:.1f} s", *cells]
        )
    return table(["task", "cluster", "ideal", "time over the ideal", "steps", "loss over DDP's"], rows)


def bounds(races: list[Race]) -> list[str]:
    """Auto's final loss over DDP's at the same length, beside the bound that it had given half-way."""
    pairs = []
    for record in (record for race in races for record in race.records):
        if record.spec.algorithm.name == "auto" and (quality := record.result.quality) is not None:
            same_length = (each for each in quality.attempts if each.steps == record.spec.task.steps)
            pairs += [(each.loss - quality.ddp_loss, each.loss_bound) for each in same_length]
    told = [bound for _, bound in pairs if bound is not None]
    if not told:
        return []
    gaps = [gap for gap, _ in pairs]
    held = sum(bound is not None and gap <= bound for gap, bound in pairs)
    return [
        f"At DDP's own length, `Auto` ended from {min(gaps):+.3f} to {max(gaps):+.3f} over DDP's loss. "
        f"Half-way it had given a bound in {len(told)} of {len(pairs)} runs, from {min(told):.3f} to "
        f"{max(told):.3f}, and {held} held."
    ]


def headline(races: list[Race]) -> list[str]:
    drawn = [
        picture("headline", "Time to DDP's quality against R", drawing.as_svg(against_slowness.draw, panels))
        for panels in list(against_slowness.series(list(map(Standings, races))).values())[:1]
    ]
    return [to_quality(races), *drawn]


def claims(races: list[Race]) -> str:
    judged = papers.claims(races)
    parts = [RULE]
    rows = [
        [each.paper.name, each.says, each.ours, each.needed, f"**{each.judgement}**", each.why]
        for each in judged
    ]
    parts.append(table(["paper", "claim", "ours", "needed", "verdict", "why"], rows))
    # The sections below have the further links.
    rows = [
        [paper.name, paper.setting, next(each.setting for each in judged if each.paper == paper)]
        for paper in dict.fromkeys(each.paper for each in judged)
    ]
    parts.append(table(["paper", "its setting", "ours"], rows))
    return "\n\n".join(parts)


def column(entrant: Entrant) -> str:
    """The page states the default rate once."""
    return entrant.label.replace(" (sample_rate=0.25)", "")


def with_a_step(entrant: Entrant) -> str:
    step = f"{middle(by_seed(entrant, a_step)) * 1e3:.0f} ms a step"
    return step if is_cut_short(Race([entrant])) else f"{entrant.outcome}; {step}"


def times(races: list[Race], cell: Callable[[Entrant], str] = lambda entrant: entrant.outcome) -> str:
    """A row for each race, and a column for each algorithm."""
    labels = sorted({column(entrant) for race in races for entrant in race.entrants})
    rows = []
    for race in races:
        cells = {column(entrant): cell(entrant) for entrant in race.entrants}
        title = re.sub(r"\b(\w+\.)+(?=\w+=)", "", race.title)
        rows.append([title, race.example.spec.timing, *(cells.get(label, "") for label in labels)])
    return table(["", "times", *(f"`{label}`" for label in labels)], rows)


def hardware(races: list[Race]) -> str:
    facts = environment_of([record for race in races for record in race.records])
    wanted = ("processor", "cores", "memory", "devices", "python", "torch", "pytorch-lightning")
    return f"The machine: {'; '.join(f'{key} {facts[key]}' for key in wanted if key in facts)}."


def papers_parts(races: list[Race]) -> dict[str, list[str]]:
    of = {name: [race for race in races if race.example.run.paper == name] for name in papers.PAPERS}
    timed = [race for race in of["mean_fusion"] if race.example.spec.task.stop_at_target]
    emulated = [race for race in of["cnn"] if race.example.spec.timing != "measured"]
    measured = [race for race in of["cnn"] if race.example.spec.timing == "measured"]
    averaged = [race for race in of["model_averaging"] if not is_cut_short(race)]
    (*_, alike, unlike) = averaged
    (speed_up,) = papers.exhibits(races)
    shown = {
        "boa": (
            "Each worker's share of the samples, on disturbed devices",
            plots.shares_over_time,
            of["boa"][-1],
        ),
        "one-shot": (speed_up.heading, speed_up.draw),
        "like-shards": ("Four workers with like shards", curves.quality, alike, "time"),
        "unlike-shards": ("Four workers with unlike shards", curves.quality, unlike, "time"),
        "cnn": (
            "Both modes on one to eight workers, at 1 Gbit/s",
            plots.scaling,
            next(iter(scalings(emulated).values())),
        ),
    }
    drawn = {name: picture(name, words, drawing.as_svg(*how)) for name, (words, *how) in shown.items()}
    return {
        "hardware": [hardware(races)],
        "claims": [claims(races)],
        "bml": [times(of["bml"], with_a_step)],
        "boa": [times(of["boa"], with_a_step), drawn["boa"]],
        "model_averaging": [times(averaged), drawn["like-shards"], drawn["unlike-shards"], drawn["one-shot"]],
        "mean_fusion": [times(timed)],
        "cnn": [times(emulated), drawn["cnn"], times(measured)],
    }


def rewrite(parts: dict[str, list[str]]) -> None:
    text = PAGE.read_text(encoding="utf-8")
    for name, pieces in parts.items():
        before, start, rest = text.partition(f"<!-- generated: {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            sys.exit(f"{PAGE} has lost its marks for {name}.")
        text = before + start + "\n" + "\n\n".join(pieces) + "\n\n" + end + after
    PAGE.write_text(text, encoding="utf-8")


PARTS = {
    "headline": lambda races: {"headline": headline(races)},
    "other_models": lambda races: {"other_models": [to_quality(races)]},
    "changing_link": lambda races: {"changing_link": [to_quality(races)]},
    "held_out": lambda races: {"held_out": [to_quality(races), *bounds(races)]},
    "optimizers": lambda races: {"optimizers": [to_quality(races), *bounds(races)]},
    "frontier": lambda races: {"frontier": [to_quality(races), *bounds(races)]},
    "shakespeare": lambda races: {"shakespeare": [to_quality(races), *bounds(races)]},
    "peers": lambda races: {"peers": [to_quality(races)]},
    "own_data": lambda races: {"own_data": [with_own_data(races)]},
    "places": lambda races: {"places": [to_quality(races)]},
    "papers": papers_parts,
}


@cache
def trains_alike(commit: str | None) -> bool:
    command = ["git", "diff", "--quiet", f"{commit}", "--", *TRAINING_CODE]
    return subprocess.run(command, cwd=PAGE.parents[1], capture_output=True).returncode == 0


def is_current(environment: dict[str, str]) -> bool:
    return environment.get("sha256.synclab") == SOURCE or trains_alike(environment.get("commit.synclab"))


def caveats(name: str, races: list[Race], missing: int) -> list[str]:
    current = [is_current(each.result.environment) for race in races for each in race.records]
    found = []
    if missing:
        found.append(f"{missing} of the study's runs have yet to run.")
        print(f"{found[-1]} Go on with: synclab run {name}", file=sys.stderr)
    if older := current.count(False):
        found.append(f"{older} of these {len(current)} runs are from an earlier version of synclab.")
        print(f"{found[-1]} To train them again: synclab run {name} --rerun", file=sys.stderr)
    return found


def main() -> None:
    overrides = [word for word in sys.argv[1:] if "=" in word]
    names = [word for word in sys.argv[1:] if "=" not in word] or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    for name in names:
        races, missing = races_in(name, overrides)
        parts = PARTS[name](races)
        parts["claims" if name == "papers" else name] += caveats(name, races, missing)
        rewrite(parts)


if __name__ == "__main__":
    main()
