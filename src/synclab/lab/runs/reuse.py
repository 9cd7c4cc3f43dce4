"""Which finished runs can be reused, and what a report must say about those that it shows."""

from collections import Counter
from collections.abc import Iterable

from synclab.lab.runs.fingerprints import DATA, SOURCE, Changes, of_synclab
from synclab.lab.runs.folder import Result, RunFolder

_ADVICE = "synclab run --rerun trains all again."


class Outdated:
    """Sorts the finished runs into those to train again and those to reuse. It changes no file.

    A run trains again if the user's own code has changed, with ``retry`` if it failed or is invalid, and
    with ``everything`` always.
    """

    def __init__(self, folders: dict[str, RunFolder], *, retry: bool, everything: bool) -> None:
        self._finished = {
            name: folder.read_result() for name, folder in folders.items() if folder.result.exists()
        }
        self._forced = set(self._finished) if everything else set()
        self._retried = {name for name, result in self._finished.items() if retry and _is_bad(result)}
        changes = Changes()
        self._edited = {name: changes.among(result.own_code) for name, result in self._finished.items()}

    def force(self, runs: Iterable[str]) -> None:
        """Count these runs as outdated too, because the user has asked for them."""
        self._forced.update(runs)

    @property
    def runs(self) -> list[str]:
        """The finished runs that train again."""
        return [name for name in self._finished if self._is_outdated(name)]

    @property
    def reused(self) -> list[str]:
        """The finished runs that keep their results."""
        return [name for name in self._finished if not self._is_outdated(name)]

    def lines(self) -> list[str]:
        """What to tell the user before the study starts."""
        lines = []
        if again := [name for name in self.runs if name not in self._retried]:
            edited = {file for name in again if name not in self._forced for file in self._edited[name]}
            why = f", since {', '.join(sorted(edited))} changed" if edited else ""
            lines.append(f"Training {_count_of_runs(len(again))} again{why}.")
        if reused := [self._finished[name] for name in self.reused]:
            source = of_synclab()
            older = sum(result.environment.get(SOURCE, source) != source for result in reused)
            among = f", {older} of them from another version of synclab" if older else ""
            lines.append(f"Reusing {_count_of_runs(len(reused))}{among}. --rerun trains all again.")
            lines += [f"! {warning}" for warning in _changed_inputs(reused)]
        return lines

    def _is_outdated(self, name: str) -> bool:
        return name in self._forced or name in self._retried or bool(self._edited[name])


def report_warnings(results: list[Result]) -> list[str]:
    """Warnings for a report: code or data that has changed since its runs, and mixed versions of synclab."""
    lines = _changed_inputs(results)
    sources = {result.environment.get(SOURCE) for result in results} - {None}
    if len(sources) > 1:
        lines.append(f"These runs are from {len(sources)} versions of synclab. {_ADVICE}")
    return lines


def inputs_of(result: Result) -> dict[str, str]:
    """The hashes of the user's modules and of the data that a run read, by their paths."""
    data = {
        key.removeprefix(DATA): value for key, value in result.environment.items() if key.startswith(DATA)
    }
    return result.own_code | data


def _changed_inputs(results: list[Result]) -> list[str]:
    """A sentence for each module or data file that has changed since some of these runs read it."""
    changes = Changes()
    edited = Counter(name for result in results for name in changes.among(inputs_of(result)))
    return [
        f"{name} has changed since {_count_of_runs(runs)} used it. {_ADVICE}" for name, runs in edited.items()
    ]


def _is_bad(result: Result) -> bool:
    return result.status == "failed" or (result.status == "ok" and not result.valid)


def _count_of_runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"
