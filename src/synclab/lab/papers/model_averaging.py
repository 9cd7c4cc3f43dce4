"""The claims of the model averaging paper, whose workers train alone and are averaged once at the end.

It compares that one-shot averaging with one device, and with data parallelism.
"""

from collections.abc import Iterator
from functools import partial

from synclab.lab.config.task import Task
from synclab.lab.papers import figures, one_shot
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import BySeed, Pair, median
from synclab.lab.report.gallery import Exhibit
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record

PAPER = Paper(
    "Model averaging",
    "Training deep neural network on multiple GPUs with a model averaging method",
    "Peer-to-Peer Networking and Applications, 2018",
    "a fully connected network on two and four GPUs, averaged once by the CPU.",
)
_OVER_ONE_DEVICE = {2: 1.6, 4: 1.8}
"""The published speed-ups, by the number of workers."""
_ALIKE_FROM_ALPHA = 100
"""From this Dirichlet parameter on, all shards have about the same mix of labels."""


def claims(races: list[Race]) -> Iterator[Claim]:
    with_one_device = list(_pairs_with_one_device(races))
    for pair in with_one_device:
        if _has_like_shards(pair.race) and pair.race.workers in _OVER_ONE_DEVICE:
            yield _speed_over_one_device(pair)
    for pair in _pairs_with_ddp(races):
        yield _speed_over_data_parallelism(pair, one_shot.speed_ups(pair, races))
    for pair in with_one_device:
        yield _quality(pair)


def exhibits(races: list[Race]) -> list[Exhibit]:
    """The plot of the speed-up over DDP against R, if DDP was timed on several links."""
    series = []
    for pair in _pairs_with_ddp(races):
        points = [point for point in one_shot.speed_ups(pair, races) if point.slowness and point.gains]
        if len(points) > 1:
            series.append((pair.method, points))
    if not series:
        return []
    heading = "One-shot averaging's speed-up against the ratio of transfer to compute"
    note = (
        "DDP's steps to convergence times a timed step on each link: the median over seeds, and their range."
    )
    return [Exhibit("one-shot", heading, note, partial(one_shot.draw, series))]


def _speed_over_one_device(pair: Pair) -> Claim:
    race = pair.race
    published = _OVER_ONE_DEVICE[race.workers]
    return Claim(
        PAPER,
        says=f"{race.workers} workers converge {published:g}× sooner than one device",
        gains=pair.gains(one_shot.seconds_to_convergence),
        bars=Bars.of_published(published),
        unit=times,
        basis=race.example.spec.timing,
        setting=figures.setting_of([race]),
        explanation=_at_one_target(race, pair.gains(figures.seconds_to_target)),
        entrants=[pair.baseline, pair.method],
    )


def _at_one_target(race: Race, gains: BySeed) -> str:
    """Two sentences that set a gain in the time to convergence beside the ``gains`` at equal quality."""
    task = race.example.spec.task
    target = f"{task.metric} {task.target:g}"
    if gain := median(gains):
        return f"Each converges to a quality of its own. To one {target} for both, the gain is {times(gain)}."
    return f"Each converges to a quality of its own. The average never reaches {target}."


def _speed_over_data_parallelism(pair: Pair, points: list[one_shot.SpeedUp]) -> Claim:
    """Judged on the link that the published figure implies. On a slower link, any figure could be had."""
    workers = pair.race.workers
    published = one_shot.PUBLISHED[workers]
    on_implied_link = [point for point in points if point.slowness == published - 1]
    point = on_implied_link[0] if on_implied_link else points[0]
    why = (
        f"{_at_one_target(pair.race, point.gains_at_target)} "
        f"The ratio belongs to the link. With equal steps, {published}× needs a transfer {published - 1} "
        f"times as long as the compute, or {1 - 1 / published:.0%} of DDP's time. "
        f"Here it is {point.transfer:.0%}."
    )
    if on_implied_link:
        why += " The link was sized for that, so this tests only whether the steps allow it."
    if figures.is_cut_short(point.race):
        why += " DDP's time is its steps to convergence, times a step that was timed on this link."
    return Claim(
        PAPER,
        says=f"{workers} workers converge {published}× sooner than data parallelism",
        gains=point.gains,
        bars=Bars.of_published(published),
        unit=times,
        basis=point.race.example.spec.timing,
        setting=figures.setting_of([point.race]),
        explanation=why,
        # The timed step serves all seeds, so its runs need no more of them.
        entrants=[pair.baseline, pair.method],
        testable=bool(on_implied_link),
    )


def _quality(pair: Pair) -> Claim:
    race = pair.race
    scored = [entrant for entrant in (pair.baseline, *race.entrants) if entrant.test_value]
    scores = ", ".join(f"{entrant.label} {entrant.test_value:.3f}" for entrant in scored)
    shards = "like" if _has_like_shards(race) else "unlike"
    return Claim(
        PAPER,
        says=f"Implied: one average is as good as one device, within 1%; {race.workers} workers with "
        f"{shards} shards",
        gains=pair.gains(_test_loss),
        bars=Bars(holds=0.99, in_part=0.98),
        unit=lambda gain: f"{gain - 1:+.1%}",
        basis=race.example.spec.timing,
        setting=figures.setting_of([race]),
        explanation=f"Median test {race.example.spec.task.metric}: {scores}.",
        entrants=[pair.baseline, pair.method],
    )


def _test_loss(record: Record) -> float | None:
    return figures.as_a_loss(record, record.evaluation.value)


def _pairs_with_ddp(races: list[Race]) -> list[Pair]:
    """One-shot averaging beside DDP, in the settings for which the paper gives a speed-up."""
    pairs = figures.pairs(races, "ddp", "one_shot")
    return [pair for pair in pairs if _has_like_shards(pair.race) and pair.race.workers in one_shot.PUBLISHED]


def _pairs_with_one_device(races: list[Race]) -> Iterator[Pair]:
    for race in races:
        single = _one_device(race, races)
        if single is not None:
            yield from (Pair(race, single, averaged) for averaged in race.named("one_shot"))


def _one_device(race: Race, races: list[Race]) -> Entrant | None:
    """One device on the race's task, from any race: it has all the data, and no use for a network."""
    for other in races:
        if _without_shards(other) == _without_shards(race) and other.named("single"):
            return other.named("single")[0]
    return None


def _without_shards(race: Race) -> Task:
    return race.example.spec.task.model_copy(update={"partition": None})


def _has_like_shards(race: Race) -> bool:
    partition = race.example.spec.task.partition
    return partition is None or (partition.by == "dirichlet" and partition.alpha >= _ALIKE_FROM_ALPHA)
