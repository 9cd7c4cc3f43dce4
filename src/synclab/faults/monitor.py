"""The fixed group's heartbeat thread, which stops the whole job with a clear error when a rank is lost.

Every rank has a connection to rank 0 (``star.py``), and sends a reading of its progress in each beat. A
connection that closes without a goodbye means a killed rank, and silence a frozen one. Rank 0 also has a
``Judge`` look for ranks that are alive but stuck. It sends its *verdict* to all. Each rank then interrupts
its training thread, and ends its process if that thread does not unwind.

The same connections carry notes, and the agreement on the step at which to stop for a signal (``gates.py``).
"""

import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, Protocol

from synclab.faults.gates import NEVER, Gates, StopRequest
from synclab.faults.halt import Halt, say
from synclab.faults.heartbeat import Heartbeat
from synclab.faults.judge import BEATS_PER_TIMEOUT, Judge, Verdict
from synclab.faults.progress import LONGEST_WRITE_SECONDS, Progress, Reading, State
from synclab.faults.star import Peers
from synclab.net import wire

# The time for a rank to raise the error itself, then to notice an interruption, and then to unwind.
_OWN_ERROR_SECONDS = 3.0
_NOTICE_SECONDS = 1.5
_UNWIND_SECONDS = 4.5
_MESSAGE_SECONDS = 2.0
# Where workers may be lost, how long rank 0 waits for them to name their next gates.
_ANSWER_SECONDS = 5.0
# A rank's last reading is trusted for this many beats.
_FRESH_BEATS = 3
# The reading that is assumed for a rank that has no fresh one.
_UNJUDGED = Reading(State.MOVING, 0)


class Kind(IntEnum):
    """The kinds of message. Each message is a kind, a list of whole numbers, and a text."""

    HEARTBEAT = 0
    """The sender's state, its place and whether it has stalled. The text is its whereabouts."""
    LEAVE = 1
    """The sender is closing its monitor in good order."""
    VERDICT = 2
    """The job stops, after this delay and for the reason in the text."""
    REQUEST = 3
    """To rank 0: the sender has had a signal, with this ``StopRequest``."""
    ASK = 4
    """From rank 0: which gate is next?"""
    NEXT_GATE = 5
    """To rank 0: the answer to ``ASK``."""
    STOP_AT = 6
    """From rank 0: the gate at which all stop, and the ``StopRequest``."""
    NOTE = 7
    """A value of ``send_note``, in place of the text."""


class OnPresence(Protocol):
    """Is told whether a worker is responsive."""

    def __call__(self, rank: int, /, *, alive: bool) -> None: ...


class Monitor:
    """One rank's heartbeat thread, which runs from construction until ``close``.

    Args:
        rank: This rank.
        peers: The connections: on rank 0 to all others, and elsewhere to rank 0 alone.
        progress: The training thread's counters.
        halt: The means of stopping the training thread.
        timeout: The seconds for which a rank may be silent or stuck before the job stops.
        patience: For an algorithm that goes on without lost workers, the seconds before a worker is passed
            over. See ``tolerate``.
    """

    def __init__(
        self, rank: int, peers: Peers, progress: Progress, halt: Halt, timeout: float, patience: float | None
    ) -> None:
        self.gates = Gates()
        self.verdict: Verdict | None = None
        self.lost: set[int] = set()
        self.on_note: Callable[[int, Any], None] = lambda sender, note: None
        self._notes: deque[tuple[int, Any]] = deque()
        """The notes that are waiting to be sent, each after its addressee."""
        self._inboxes = {peer: wire.Inbox() for peer in peers}
        self._rank = rank
        self._peers = peers
        self._progress = progress
        self._halt = halt
        self._patience = min(timeout, patience or timeout)
        self._period = self._patience / BEATS_PER_TIMEOUT
        self._judge = Judge(timeout, self._period)
        self._on_presence: OnPresence | None = None
        self._stalled: set[int] = set()
        self._heartbeat = Heartbeat(self._patience)
        self._readings: dict[int, Reading] = {}
        self._whereabouts: dict[int, str] = {}
        self._next_gates: dict[int, int] | None = None
        """On rank 0, once it has asked: the next gate of each rank that has answered."""
        self._requests = 0
        self._request_sent = False
        self._answers_due = 0.0
        """When rank 0 stops waiting for those answers. Zero for no deadline."""
        self._gate_is_decided = False
        self._some_left = False
        self._failed_itself = False
        """Whether the verdict is this rank's own error, which then needs no interruption."""
        self._failure: str | None = None
        """This rank's own error, until the thread has announced it."""
        self._unwinding = False
        """Whether the training thread is already raising an error, or closing."""
        self._closing = False
        self._judged = threading.Event()
        # Other threads wake this one from its select by writing a byte.
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        for peer, connection in peers.items():
            connection.settimeout(_MESSAGE_SECONDS)
            self._selector.register(connection, selectors.EVENT_READ, peer)
        self._thread = threading.Thread(target=self._run, name="synclab-heartbeat", daemon=True)
        self._thread.start()

    def tolerate(self, on_presence: OnPresence) -> None:
        """From now on, stop the job only for the loss of rank 0, which runs the interaction node.

        Rank 0 instead tells ``on_presence`` in each beat whether each worker is responsive.
        """
        self._on_presence = on_presence
        self._judge.spared = self._peers.keys() - {0}

    def request(self, request: StopRequest) -> None:
        """Ask all ranks to stop at a common gate. It is safe to call in a signal handler."""
        self.gates.requested |= request
        self._wake()

    def send_note(self, peer: int, note: object) -> None:
        """See ``ReplicaGroup.send_note``."""
        self._notes.append((peer, note))
        self._wake()

    def explain(self, failure: str | None, seconds: float) -> Verdict | None:
        """Report that the training thread is raising an error, and return the verdict so far.

        Unless a verdict on another rank comes within ``seconds``, the others are told ``failure`` as the
        cause.
        """
        self._unwinding = True
        if not self._judged.wait(seconds):
            self._failure = failure
            self._wake()
        return self.verdict

    def close(self) -> None:
        """Stop the thread. After a lost rank, also kill the ranks that this process launched."""
        self._unwinding = True
        self._closing = True
        self._wake()
        self._thread.join()
        if self.verdict is not None and not self.verdict.delay:
            self._halt.kill_others()
            self._halt.limit_shutdown()
        self._selector.close()
        for connection in (*self._peers.values(), self._wake_reader, self._wake_writer):
            connection.close()

    def _wake(self) -> None:
        with suppress(OSError):
            self._wake_writer.send(b"!")

    def _run(self) -> None:
        """The thread: listen and beat until there is a verdict or the monitor closes, then act on that."""
        try:
            while self.verdict is None and not (self._closing and self._failure is None):
                next_beat = self._heartbeat.next_beat
                due = min(next_beat, self._answers_due or next_beat)
                self._listen(due - time.monotonic())
                if self._failure is not None:
                    self._announce_failure(self._failure)
                self._agree_on_gate()
                self._send_notes()
                if time.monotonic() >= next_beat:
                    self._heartbeat.beat(self._period)
                    self._beat()
        finally:
            self.gates.answer(NEVER, 0)
            self._judged.set()
        if self.verdict is None:
            self._say_goodbye()
        elif not self._failed_itself:
            self._enforce(self.verdict)

    def _listen(self, seconds: float) -> None:
        """Wait up to ``seconds`` for messages or a wake-up, and handle what has arrived."""
        for key, _ in self._selector.select(max(seconds, 0)):
            peer = key.data
            if key.fileobj is self._wake_reader:
                self._wake_reader.recv(4096)
            elif peer in self._peers:
                try:
                    messages = self._inboxes[peer].take(self._peers[peer])
                except OSError as error:
                    self._lose(peer, error)
                    continue
                for kind, numbers, text in messages:
                    # An earlier message may have been the peer's last.
                    if peer in self._peers:
                        self._hear(peer, kind, numbers, text)

    def _send_notes(self) -> None:
        while self._notes:
            peer, note = self._notes.popleft()
            if peer in self._peers:
                with suppress(OSError):
                    wire.send(self._peers[peer], [Kind.NOTE, [], note])

    def _hear(self, peer: int, kind: Kind, numbers: list[int], text: str) -> None:
        """Handle one message from a peer."""
        self._heartbeat.hear(peer)
        if kind == Kind.HEARTBEAT:
            state, place, stalled = numbers
            self._readings[peer] = Reading(State(state), place)
            self._whereabouts[peer] = text
            self._stalled = self._stalled | {peer} if stalled else self._stalled - {peer}
        elif kind == Kind.LEAVE:
            self._forget(peer)
            self._some_left = True
        elif kind == Kind.VERDICT:
            self._blame(peer, Verdict(text, delay=numbers[0]))
        elif kind == Kind.REQUEST:
            self._requests |= numbers[0]
        elif kind == Kind.ASK:
            self._tell(Kind.NEXT_GATE, self.gates.ask())
        elif kind == Kind.NEXT_GATE and self._next_gates is not None:
            self._next_gates[peer] = numbers[0]
        elif kind == Kind.STOP_AT:
            gate, request = numbers
            self.gates.answer(gate, request)
        elif kind == Kind.NOTE:
            self.on_note(peer, text)

    def _beat(self) -> None:
        """Send this rank's heartbeat, and check the peers for silence. Rank 0 also looks for stuck ranks."""
        if self.verdict is not None or not self._peers:
            return
        own = self._progress.read()
        where = "" if own.state == State.MOVING else self._progress.whereabouts()
        stalled = self._progress.has_stalled(BEATS_PER_TIMEOUT)
        self._tell(Kind.HEARTBEAT, *own, stalled, text=where if self._rank else "")
        # A silent rank's last reading is out of date, and it is about to be named for its silence.
        fresh = self._peers.keys() - self._silent_for(_FRESH_BEATS)
        heard = {peer: reading for peer, reading in self._readings.items() if peer in fresh}
        judged = {0: own} | dict.fromkeys(self._peers, _UNJUDGED) | heard
        if self._on_presence is not None:
            # Where steps are unequal, being behind means nothing.
            silent_workers = self._report_presence(self._on_presence)
            judged = {rank: Reading(judged[rank].state, 0) for rank in judged.keys() - silent_workers}
        elif self._silent_for(self._judge.limit):
            # Ranks that fell silent together were last heard up to two beats apart.
            silent = self._silent_for(self._judge.limit - 2)
            hears_nobody = self._rank > 0 or len(silent) == len(self._peers) > 1
            self._conclude(self._judge.cut_off(self._rank) if hears_nobody else self._judge.silent(silent))
        if self._rank == 0:
            verdict = self._judge.consider(judged, {**self._whereabouts, 0: where})
            if verdict is not None:
                self._conclude(verdict)

    def _silent_for(self, beats: int) -> set[int]:
        """The peers that have been silent for more than this many beats."""
        return {peer for peer in self._peers if self._heartbeat.silence(peer) > beats * self._period}

    def _report_presence(self, on_presence: OnPresence) -> set[int]:
        """Tell ``on_presence`` of each worker, stop if rank 0 is silent, and return the silent peers."""
        silent = self._silent_for(BEATS_PER_TIMEOUT)
        if 0 in silent:
            silence = f"has not answered for {self._patience:g} s"
            self._conclude(Verdict(f"The interaction node, which runs in rank 0's process, {silence}."))
        for worker in self._peers.keys() - {0}:
            on_presence(worker, alive=worker not in silent | self._stalled | self._judge.stuck)
        return silent

    def _agree_on_gate(self) -> None:
        """Advance the agreement on where to stop for a signal. Other ranks request, and rank 0 decides."""
        if self._rank > 0:
            if not self._peers:
                self.gates.answer(NEVER, 0)
            elif self.gates.requested and not self._request_sent:
                self._request_sent = True
                self._tell(Kind.REQUEST, self.gates.requested)
            return
        self._requests |= self.gates.requested
        if not self._requests or self._gate_is_decided:
            return
        if self._next_gates is None:
            self._next_gates = {0: self.gates.ask()}
            self._tell(Kind.ASK)
            self._answers_due = time.monotonic() + _ANSWER_SECONDS if self._on_presence else 0.0
        all_have_answered = self._peers.keys() <= self._next_gates.keys()
        is_overdue = 0 < self._answers_due <= time.monotonic()
        if all_have_answered or is_overdue:
            self._gate_is_decided = True
            self._answers_due = 0.0
            self.lost |= self._peers.keys() - self._next_gates.keys()
            target = NEVER if self._some_left else max(self._next_gates.values())
            self._tell(Kind.STOP_AT, target, self._requests)
            self.gates.answer(target, self._requests)

    def _announce_failure(self, failure: str) -> None:
        self._failure = None
        self._failed_itself = self.verdict is None
        self._conclude(Verdict(f"Rank {self._rank} failed: {failure}", _OWN_ERROR_SECONDS))

    def _lose(self, peer: int, error: OSError) -> None:
        """Handle the failure of the connection to a peer."""
        killed = isinstance(error, ConnectionError)
        cause = "has ended without warning: it was killed, or crashed" if killed else f"is cut off ({error})"
        self._blame(peer, Verdict(f"Rank {peer} {cause}."))

    def _blame(self, peer: int, verdict: Verdict) -> None:
        """Count a peer as lost, and stop the job unless it can go on without that peer."""
        self._forget(peer)
        self.lost.add(peer)
        if not self._on_presence:
            self._conclude(verdict)
        elif peer == 0:
            text = f"{verdict.text} The interaction node ran in its process."
            self._conclude(Verdict(text, _OWN_ERROR_SECONDS))

    def _forget(self, peer: int) -> None:
        """Stop watching a peer, and close the connection to it."""
        if self._on_presence is not None and peer > 0:
            self._on_presence(peer, alive=False)
        self._selector.unregister(self._peers[peer])
        wire.hang_up(self._peers.pop(peer))

    def _conclude(self, verdict: Verdict) -> None:
        """Adopt a verdict and send it to the peers, unless there is one already."""
        if self.verdict is None:
            self.verdict = verdict
            self._tell(Kind.VERDICT, int(verdict.delay), text=verdict.text)

    def _tell(self, kind: Kind, *numbers: int, text: str = "") -> None:
        """Send a message to all peers."""
        for connection in self._peers.values():
            # A broken connection is left for the next read to find, after any last message on it.
            with suppress(OSError):
                wire.send(connection, [kind, list(map(int, numbers)), text])

    def _enforce(self, verdict: Verdict) -> None:
        """Stop the training thread: print the verdict, interrupt the thread, and exit if that fails."""
        text = f"{verdict.text} Rank {self._rank} stops; resume from the last checkpoint."

        def claim_error_text() -> str | None:
            """The text, once, unless an error is already being raised."""
            was_unwinding = self._unwinding
            self._unwinding = True
            return None if was_unwinding else text

        # A rank that closes within the delay has raised the error itself. Without a delay the verdict is
        # always printed, since an error in a loop's own backward pass does not name the lost rank.
        if self._wait_for_close(verdict.delay) and verdict.delay:
            return
        say(text)
        self._halt.interrupt(claim_error_text)
        if self._wait_for_close(_NOTICE_SECONDS):
            return
        # A thread that has not even noticed is stuck in a collective, and gets no more time.
        if not self._wait_for_close(_UNWIND_SECONDS if self._unwinding else 0):
            self._halt.exit()

    def _wait_for_close(self, seconds: float) -> bool:
        """Wait for ``close``, and return whether it came. Writing a checkpoint extends the wait."""
        deadline = time.monotonic() + seconds
        while not self._closing:
            is_saving = self._progress.is_writing or self._progress.is_in_torch_save
            if time.monotonic() >= deadline + (LONGEST_WRITE_SECONDS if is_saving else 0):
                break
            time.sleep(0.01)
        return self._closing

    def _say_goodbye(self) -> None:
        """Send ``LEAVE``, and wait for the peers to hang up: closing on unread data could discard it."""
        self._tell(Kind.LEAVE)
        self._selector.unregister(self._wake_reader)
        deadline = time.monotonic() + _MESSAGE_SECONDS
        while self._peers and (left := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                with suppress(OSError):
                    messages = self._inboxes[key.data].take(self._peers[key.data])
                    if all(kind != Kind.LEAVE for kind, *_ in messages):
                        continue
                self._forget(key.data)
