"""Trains the published runs that have no current record, and builds the results pages from the records.

Run it in the repository's root, or through make results, make results-build and make results-status.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.results import gpu_record, pages, records
from benchmarks.results.behaviours import Revisions
from benchmarks.results.ledger import Ledger, State
from benchmarks.results.studies import PUBLISHED, Publication
from benchmarks.results.training import MOST_ATTEMPTS, Training
from synclab._checks import unknown
from synclab.lab.errors import UsageError
from synclab.lab.papers.claims import MOST_SEEDS
from synclab.lab.plain_tables import aligned


def main(words: list[str], published: list[Publication] = PUBLISHED) -> int:
    """The exit status is 1 if a run was given up, 2 after a mistake, and 128 + N after signal N."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("action", choices=["train", "build", "status"], help="train also builds")
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="all, if none is named")
    parser.add_argument("--minutes", type=_minutes, help="stop training after this long")
    arguments = parser.parse_args(words)
    try:
        chosen = _chosen(arguments.studies, published)
        with tempfile.TemporaryDirectory() as scratch:
            revisions = Revisions()
            ledgers = [Ledger(study, revisions, Path(scratch, study.name)) for study in chosen]
            training = Training(ledgers, revisions, arguments.minutes)
            if arguments.action == "train":
                training.run()
            states = {ledger: ledger.refresh() for ledger in ledgers}
            if arguments.action != "status":
                _build(ledgers)
            if arguments.action == "train" and chosen == published:
                _remove_unused_records(list(states.values()))
            _print_status(states)
    except UsageError as error:
        print(f"synclab: {error}", file=sys.stderr)
        return 2
    if training.given_up:
        print(f"Given up after {MOST_ATTEMPTS} attempts: {', '.join(training.given_up)}", file=sys.stderr)
    if training.stop_signal is not None:
        return 128 + training.stop_signal
    return 1 if training.given_up else 0


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not minutes > 0:
        raise argparse.ArgumentTypeError(f"give a number of minutes above 0, not {text!r}")
    return minutes


def _chosen(names: list[str], published: list[Publication]) -> list[Publication]:
    known = [study.name for study in published]
    for name in names:
        if name not in known:
            raise UsageError(unknown("published study", name, known))
    return [study for study in published if study.name in names or not names]


def _build(ledgers: list[Ledger]) -> None:
    blocks: pages.Blocks = {}
    for ledger in ledgers:
        blocks |= ledger.publication.blocks(ledger.complete_races())
    pages.write(blocks)


def _remove_unused_records(states: list[State]) -> None:
    """Once every study is complete, delete the records of settings and seeds that none of them uses."""
    if any(state.to_train for state in states):
        return
    used = {name for state in states for name in state.current}
    for path in sorted(records.FOLDER.glob("*.yaml")):
        if path.stem not in used:
            path.unlink()
            print(f"Removed {path}, which no study uses.")


def _print_status(states: dict[Ledger, State]) -> None:
    rows = [["study", "current", "missing", "outdated", "time left, roughly"]]
    # Studies share some runs, which the totals count once.
    missing: set[str] = set()
    outdated: set[str] = set()
    seconds_left = 0.0
    for ledger, state in states.items():
        own_runs = len(set(state.to_train) - missing - outdated) + state.awaiting_tuning
        seconds = own_runs * ledger.seconds_per_run()
        seconds_left += seconds
        missing.update(state.missing)
        outdated.update(state.outdated)
        counts = (len(state.current), state.missing_count, len(state.outdated))
        rows.append([ledger.name, *map(str, counts), _in_words(seconds)])
    print("\n".join(aligned(rows)))
    for ledger, state in states.items():
        if ledger.name == "papers":
            _print_claims(ledger, state)
    missing_count = len(missing) + sum(state.awaiting_tuning for state in states.values())
    left = f" They should take about {_in_words(seconds_left)}." if seconds_left else ""
    print(f"Runs missing: {missing_count}. Runs outdated: {len(outdated)}.{left}")


def _print_claims(ledger: Ledger, state: State) -> None:
    if state.to_train:
        print(f"A close claim of the papers may add runs to these, up to {MOST_SEEDS} seeds.")
    for claim in ledger.claims():
        if claim.verdict in ("undecided", "open"):
            print(f"{claim.paper.name}: {claim.says}: {claim.ours}; {claim.judgement}.")
    if gpu_record.claim() is None:
        print("The claim on local gradients has no current record. On a GPU, run: make gpu-check")


def _in_words(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{math.ceil(seconds / 60)} min" if seconds else ""


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
