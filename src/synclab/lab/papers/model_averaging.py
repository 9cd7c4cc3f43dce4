"""One average at the end, against one device and against data parallelism."""

import statistics
from collections.abc import Iterator

from synclab.lab.config.task import Task
from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import by_seed, middle, ratios
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record

PAPER = Paper(
    "Model averaging",
    "Training deep neural network on multiple GPUs with a model averaging method",
    "Peer-to-Peer Networking and Applications, 2018",
    "a fully connected network on two and four GPUs, averaged once by the CPU.",
)
_OVER_ONE_DEVICE, _OVER_DATA_PARALLELISM = {2: 1.6, 4: 1.8}, {2: 17, 4: 25}
_NEAR_THE_PLATEAU = 0.005
_ALIKE_FROM_ALPHA = 100


def claims(races: list[Race]) -> Iterator[Claim]:
    met = [(race, once, _alone(race, races)) for race in races for once in race.named("one_shot")]
    alike = [each for each in met if _alike(each[0]) and each[0].workers in _OVER_ONE_DEVICE]
    for race, once, alone in alike:
        if alone is None:
            continue
        same = middle(ratios(alone, once, figures.to_target))
        target = f"{race.example.spec.task.metric} {race.example.spec.task.target:g}"
        why = f"To one {target} for both, the gain is {times(same)}."
        why = why if same else f"The average never reaches {target}."
        why = f"Each converges to a quality of its own. {why}"
        yield _speed(race, once, alone, "one device", _OVER_ONE_DEVICE[race.workers], why)
    for race, once, _ in alike:
        for ddp in race.named("ddp"):
            transfer, published = middle(by_seed(ddp, figures.transfer_share)), _OVER_DATA_PARALLELISM
            why = (
                f"The ratio belongs to the link. Transfer is {transfer:.0%} of DDP's time here, and would "
                f"have to be {1 - 1 / published[race.workers]:.0%} or more."
            )
            yield _speed(race, once, ddp, "data parallelism", published[race.workers], why)
    for race, once, alone in met:
        if alone is None:
            continue
        others = (
            f"{each.label} {each.test_value:.3f}" for each in [alone, *race.entrants] if each.test_value
        )
        yield Claim(
            PAPER,
            f"Implied: one average is as good as one device, within 1%; {race.workers} workers with "
            f"{'like' if _alike(race) else 'unlike'} shards",
            ratios(alone, once, lambda record: figures.as_a_loss(record, record.evaluation.value)),
            Bars(0.99, 0.98, noise=0.005),
            lambda gain: f"{gain - 1:+.1%}",
            race.example.spec.timing,
            figures.setting_of([race]),
            f"Test {race.example.spec.task.metric}: {', '.join(others)}.",
        )


def to_convergence(record: Record) -> float | None:
    """Until the score first comes within half a percent of its mean over the last quarter of training."""
    if not record.counts or record.result.status == "diverged":
        return figures.to_target(record)
    curve = [(point.seconds, point.value) for point in record.result.curve if point.value is not None]
    plateau = statistics.mean(value for _, value in curve[3 * len(curve) // 4 :])
    sign = 1 if record.spec.task.higher_is_better else -1
    return next(at for at, value in curve if sign * (plateau - value) <= _NEAR_THE_PLATEAU * abs(plateau))


def _speed(race: Race, once: Entrant, other: Entrant, name: str, published: float, why: str) -> Claim:
    return Claim(
        PAPER,
        f"{race.workers} workers converge {published:g}× sooner than {name}",
        ratios(other, once, to_convergence),
        Bars.of_published(published),
        times,
        race.example.spec.timing,
        figures.setting_of([race]),
        why,
    )


def _alone(race: Race, races: list[Race]) -> Entrant | None:
    """One device on the same task. It has all the data, and no use for a network."""

    def task(each: Race) -> Task:
        return each.example.spec.task.model_copy(update={"partition": None})

    return next((one for other in races if task(other) == task(race) for one in other.named("single")), None)


def _alike(race: Race) -> bool:
    partition = race.example.spec.task.partition
    return partition is None or (partition.by == "dirichlet" and partition.alpha >= _ALIKE_FROM_ALPHA)
