"""Rewrites the marked parts of docs/results.md, and its plots, from the runs in results/.

python benchmarks/results.py [headline] [papers]        # `make results` runs the studies first
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from synclab.lab import papers
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.papers.figures import a_step, by_seed, middle
from synclab.lab.report import curves, drawing, plots
from synclab.lab.report.build import environment_of, finished
from synclab.lab.report.races import Entrant, Race, races_of, scalings
from synclab.lab.study import Study

PAGE = Path(__file__).parents[1] / "docs" / "results.md"


def races_in(name: str) -> list[Race]:
    catalogue = Catalogue()
    study = Study.plan(name, catalogue, study_axes(catalogue, name))
    records = finished(study.entries(study.reported()))
    # A baseline's missing seeds show in the table. Anything else would leave a hole in the page.
    ended = {record.folder for record in records}
    missing = [study.runs[run].spec for run in study.reported() if run not in ended]
    if missing:
        print(f"{len(missing)} runs have yet to end. Go on with: synclab run {name}", file=sys.stderr)
    if missing and (name == "papers" or not all(spec.algorithm.baseline for spec in missing)):
        sys.exit(1)
    return races_of(records)


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def picture(name: str, words: str, svg: str) -> str:
    (PAGE.parent / "plots").mkdir(exist_ok=True)
    (PAGE.parent / "plots" / f"{name}.svg").write_text(svg, encoding="utf-8")
    return f"{words}:\n\n![{words}](plots/{name}.svg)"


def outcome(race: Race, algorithm: str) -> str:
    return ", ".join(entrant.outcome for entrant in race.named(algorithm)) or "not run"


def headline(races: list[Race]) -> str:
    baselines = ["single", "torch_post_local", "torch_powersgd", "ddp"]
    rows = []
    for race in races:
        (auto,) = race.named("auto")
        best = min(entrant.seconds for entrant in race.entrants if entrant.baseline)
        ideal = f"{race.ideal_seconds:.1f} s" if race.ideal_seconds else ""
        ratios = [f"{race.distance(auto):.2f}" if race.distance(auto) else "", f"{best / auto.seconds:.1f}"]
        rows.append([race.title, auto.outcome, ideal, *ratios, *(outcome(race, name) for name in baselines)])
    header = ["", "`auto`", "ideal", "`auto` / ideal", "best baseline / `auto`"]
    header += ["fastest node alone", "post-local SGD", "PowerSGD hook", "DDP"]
    svg = drawing.as_svg(curves.quality, races[0], "time")
    return f"{table(header, rows)}\n\n{picture('headline', f'Quality against time: {races[0].title}', svg)}"


def claims(races: list[Race]) -> str:
    judged, parts = papers.claims(races), []
    rows = [[each.paper.name, each.says, each.ours, f"**{each.judgement}**", each.why] for each in judged]
    parts.append(table(["paper", "claim", "ours", "verdict", "why"], rows))
    rows = [
        [
            paper.name,
            paper.setting,
            " ".join(dict.fromkeys(each.setting for each in judged if each.paper == paper)),
        ]
        for paper in dict.fromkeys(each.paper for each in judged)
    ]
    parts.append(table(["paper", "its setting", "ours"], rows))
    return "\n\n".join(parts)


def column(entrant: Entrant) -> str:
    """The page states the default rate once."""
    return entrant.label.replace(" (sample_rate=0.25)", "")


def with_a_step(entrant: Entrant) -> str:
    return f"{entrant.outcome}; {middle(by_seed(entrant, a_step)) * 1e3:.0f} ms a step"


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
    *_, alike, unlike = of["model_averaging"]
    shown = {
        "boa": (
            "Each worker's share of the samples, on disturbed devices",
            plots.shares_over_time,
            of["boa"][-1],
        ),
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
        "model_averaging": [times(of["model_averaging"]), drawn["like-shards"], drawn["unlike-shards"]],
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


PARTS = {"headline": lambda races: {"headline": [headline(races)]}, "papers": papers_parts}


def main() -> None:
    names = sys.argv[1:] or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    for name in names:
        rewrite(PARTS[name](races_in(name)))


if __name__ == "__main__":
    main()
