"""Trains the runs that lack a current record, through the Snakemake workflow, and saves each as it ends."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from benchmarks.results import behaviours, records
from benchmarks.results.ledger import Ledger
from synclab.lab.cluster.host import emulation_unavailable_reason
from synclab.lab.cluster.namespaces import die_with
from synclab.lab.config.sweep import Run
from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED
from synclab.lab.runs.fingerprints import SOURCE, of_synclab
from synclab.lab.runs.folder import RunFolder

MOST_ATTEMPTS = 3
"""A run that fails or is invalid this often in one command stays missing."""
_POLL_SECONDS = 0.5
_SECONDS_TO_STOP = 30
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Training:
    """One ``make results``. It starts Snakemake once for each seed of each study."""

    def __init__(self, ledgers: list[Ledger], revisions: behaviours.Revisions, minutes: float | None) -> None:
        self._ledgers = ledgers
        self._revisions = revisions
        self._deadline = None if minutes is None else time.monotonic() + 60 * minutes
        self._failures: Counter[str] = Counter()
        self._last_end = time.monotonic()
        self.stop_signal: int | None = None

    @property
    def given_up(self) -> list[str]:
        return [name for name, count in self._failures.items() if count >= MOST_ATTEMPTS]

    def run(self) -> None:
        """Train until nothing is left, the time is up, or a signal arrives."""
        with self._catching_signals():
            while not self._should_stop() and (batch := self.next_batch()):
                self._train(*batch)

    def next_batch(self) -> tuple[Ledger, list[str]] | None:
        """The runs to train next, which share a study and a seed.

        The main studies go before the side tables. Within each of the two, every setting gets a seed before
        any gets the next.
        """
        batches: dict[tuple[bool, int, int], list[str]] = {}
        for index, ledger in enumerate(self._ledgers):
            for name in ledger.refresh().to_train:
                if name not in self.given_up:
                    order = (not ledger.publication.is_main, _reported_seed(ledger.runs[name]), index)
                    batches.setdefault(order, []).append(name)
        if not batches:
            return None
        first = min(batches)
        return self._ledgers[first[-1]], batches[first]

    def _train(self, ledger: Ledger, names: list[str]) -> None:
        pending = {name: RunFolder(Path("results", ledger.name, "runs", name)) for name in names}
        for name, folder in list(pending.items()):
            if _can_adopt(name, folder):
                self._save(ledger.runs[name], folder, wall_seconds=None)
                del pending[name]
            elif folder.result.exists():
                # The workflow would reuse it, whatever code it came from.
                shutil.rmtree(folder.path)
        if not pending:
            return
        if reason := emulation_unavailable_reason():
            raise UsageError(f"The published runs are emulated, which is not possible here. {reason}")
        seed = _reported_seed(ledger.runs[names[0]])
        print(f"== {ledger.name}, seed {seed}: training {len(pending)} of its runs", flush=True)
        command = _snakemake(ledger, seed, [folder.evaluation for folder in pending.values()])
        # In a group of its own, so that one signal reaches its whole tree of processes.
        workflow = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=0, preexec_fn=partial(die_with, os.getpid())
        )
        self._last_end = time.monotonic()
        try:
            while workflow.poll() is None and not self._should_stop():
                time.sleep(_POLL_SECONDS)
                self._collect(ledger, pending)
        finally:
            _stop(workflow)
        self._collect(ledger, pending)
        if pending and not self._should_stop():
            raise UsageError(
                f"The workflow ended before {len(pending)} runs of {ledger.name!r} did; the lines above say "
                "why. The records so far are saved."
            )

    def _collect(self, ledger: Ledger, pending: dict[str, RunFolder]) -> None:
        """Take the runs that have ended out of ``pending``, and save those that may be published."""
        ended = [name for name, folder in pending.items() if folder.evaluation.exists()]
        if not ended:
            return
        wall_seconds = (time.monotonic() - self._last_end) / len(ended)
        self._last_end = time.monotonic()
        for name in ended:
            folder = pending.pop(name)
            reason = records.unpublishable_reason(folder.read_result(), folder.read_evaluation())
            if reason is None:
                self._save(ledger.runs[name], folder, wall_seconds)
            else:
                self._failures[name] += 1
                attempt = f"attempt {self._failures[name]} of {MOST_ATTEMPTS}"
                print(f"{name} is not published ({attempt}). {reason}", file=sys.stderr, flush=True)

    def _save(self, run: Run, folder: RunFolder, wall_seconds: float | None) -> None:
        revisions = self._revisions.of(behaviours.used_by(run.spec))
        record = records.PublishedRun(revisions, wall_seconds, folder.read_result(), folder.read_evaluation())
        records.write(run.spec, record)

    def _should_stop(self) -> bool:
        is_late = self._deadline is not None and time.monotonic() > self._deadline
        return is_late or self.stop_signal is not None

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, _frame: object) -> None:
            self.stop_signal = number

        # Under nohup, SIGHUP is ignored, and must stay so.
        caught = [
            number
            for number in _STOP_SIGNALS
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
        ]
        before = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _reported_seed(run: Run) -> int:
    """The seed with which a run is trained. A tuning trial has another, and comes with the first."""
    return 0 if run.trial is not None and run.trial.decides else run.spec.seed


def _can_adopt(name: str, folder: RunFolder) -> bool:
    """Whether this very code has finished the run already, as under ``synclab run``, and it has no record."""
    if records.path_of(name).exists() or not (folder.result.exists() and folder.evaluation.exists()):
        return False
    result = folder.read_result()
    is_publishable = records.unpublishable_reason(result, folder.read_evaluation()) is None
    return is_publishable and result.environment.get(SOURCE) == of_synclab()


def _snakemake(ledger: Ledger, seed: int, targets: list[Path]) -> list[str]:
    """The command that ``synclab run --retry`` would start, with only these files as its targets."""
    overrides = [*ledger.publication.overrides, f"seed={seed}"]
    return [
        *(sys.executable, "-m", "snakemake", *map(str, targets)),
        *("--snakefile", str(SHIPPED / "Snakefile")),
        *("--workflow-profile", str(SHIPPED / "profiles" / "default")),
        *("--config", f"study={ledger.name}", "retry=True", f"overrides={json.dumps(overrides)}"),
    ]


def _stop(workflow: subprocess.Popen[bytes]) -> None:
    """Interrupt Snakemake as Ctrl-C would, so that it removes its lock. Kill it if it does not end."""
    if workflow.poll() is not None:
        return
    os.killpg(workflow.pid, signal.SIGINT)
    try:
        workflow.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(workflow.pid, signal.SIGKILL)
        workflow.wait()
