"""Which finished runs still stand, and what a reader must know of those that do."""

import shutil
from collections import Counter

from synclab.lab.quality import trainings
from synclab.lab.runs.fingerprints import DATA, SOURCE, Changes, of_synclab
from synclab.lab.runs.folder import Result, RunFolder


class Outdated:
    """The finished runs that are to train again. Finding them changes nothing.

    They are those whose own code has changed, with ``retry`` the failed and invalid ones too, and with
    ``everything`` all.
    """

    def __init__(self, folders: dict[str, RunFolder], *, retry: bool, everything: bool) -> None:
        self._folders = folders
        self._everything = everything
        self._finished = {name: each.read_result() for name, each in folders.items() if each.result.exists()}
        self._retried = {name for name, result in self._finished.items() if retry and _is_bad(result)}
        changes = Changes()
        self._edited = {name: changes.among(result.own_code) for name, result in self._finished.items()}
        self.runs = [
            name for name in self._finished if everything or self._edited[name] or name in self._retried
        ]

    def lines(self) -> list[str]:
        """What to tell the user."""
        lines = []
        if again := [name for name in self.runs if name not in self._retried]:
            edited = sorted({file for name in again for file in self._edited[name]})
            why = "" if self._everything else f", since {', '.join(edited)} changed"
            lines.append(f"Training {_runs(len(again))} again{why}.")
        if reused := [result for name, result in self._finished.items() if name not in self.runs]:
            source = of_synclab()
            older = sum(result.environment.get(SOURCE, source) != source for result in reused)
            among = f", {older} of them from another version of synclab" if older else ""
            lines.append(f"Reusing {_runs(len(reused))}{among}. --rerun trains all again.")
        return lines

    def forget(self) -> None:
        """Delete their results, so that a study that is interrupted still knows what is left."""
        for name in self.runs:
            shared = self._finished[name].trainings
            # Shared trainings look after changed code themselves.
            if self._everything:
                for training in shared:
                    shutil.rmtree(trainings.STORE / training, ignore_errors=True)
            elif name in self._retried:
                trainings.forget_invalid(shared)
            self._folders[name].result.unlink(missing_ok=True)
            self._folders[name].evaluation.unlink(missing_ok=True)


def _is_bad(result: Result) -> bool:
    return result.status == "failed" or (result.status == "ok" and not result.valid)


def doubts(results: list[Result]) -> list[str]:
    """For a report's head."""
    changes = Changes()
    edited = Counter(name for result in results for name in changes.among(result.own_code | _data_of(result)))
    lines = [
        f"{name} has changed since {_runs(count)} used it. synclab run --rerun trains all again."
        for name, count in edited.items()
    ]
    if len(sources := {result.environment.get(SOURCE) for result in results} - {None}) > 1:
        lines.append(
            f"These runs are from {len(sources)} versions of synclab. synclab run --rerun trains all again."
        )
    return lines


def _data_of(result: Result) -> dict[str, str]:
    return {
        key.removeprefix(DATA): value for key, value in result.environment.items() if key.startswith(DATA)
    }


def _runs(count: int) -> str:
    return f"{count} run{'s' * (count != 1)}"
