"""The fixed group's heartbeat thread, whose policy is to stop. Rank 0 hears all others, and judges them."""

import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any

from synclab.faults.gates import NEVER, Gates, StopRequest
from synclab.faults.halt import Halt, say
from synclab.faults.heartbeat import Heartbeat
from synclab.faults.judge import BEATS_PER_TIMEOUT, Judge, Verdict
from synclab.faults.progress import Progress, Reading, State
from synclab.faults.star import Peers
from synclab.net import wire

# For a rank to raise the error itself, to notice an interruption, and then to unwind.
_OWN_ERROR_SECONDS = 3.0
_NOTICE_SECONDS = 1.5
_UNWIND_SECONDS = 4.5
_MESSAGE_SECONDS = 2.0
_ANSWER_SECONDS = 5.0
# For this many beats, what a rank last said of itself holds.
_FRESH_BEATS = 3
_UNJUDGED = Reading(State.MOVING, 0)


class Kind(IntEnum):
    HEARTBEAT = 0
    LEAVE = 1
    VERDICT = 2
    REQUEST = 3
    ASK = 4
    NEXT_GATE = 5
    STOP_AT = 6
    NOTE = 7


class Monitor:
    """A connection that closes without a goodbye is a killed rank, and silence is a frozen one.

    After a verdict the training thread is interrupted. If it does not unwind, the process ends.
    """

    def __init__(
        self, rank: int, peers: Peers, progress: Progress, halt: Halt, timeout: float, patience: float | None
    ) -> None:
        """``patience`` is for an algorithm that will go on without lost workers."""
        self.gates = Gates()
        self.verdict: Verdict | None = None
        self.lost: set[int] = set()
        self.on_note: Callable[[int, Any], None] = lambda sender, note: None
        self._notes: deque[tuple[int, Any]] = deque()
        """Those to send, with their addressees."""
        self._inboxes = {peer: wire.Inbox() for peer in peers}
        self._rank = rank
        self._peers = peers
        self._progress = progress
        self._halt = halt
        self._patience = min(timeout, patience or timeout)
        self._period = self._patience / BEATS_PER_TIMEOUT
        self._judge = Judge(timeout, self._period)
        self._on_presence: Callable[..., None] | None = None
        self._stalled: set[int] = set()
        self._heartbeat = Heartbeat(self._patience)
        self._readings: dict[int, Reading] = {}
        self._whereabouts: dict[int, str] = {}
        self._next_gates: dict[int, int] | None = None
        self._requests = 0
        self._request_sent = False
        self._answers_due = 0.0
        self._decided = self._some_left = self._failed_itself = False
        self._failure: str | None = None
        self._unwinding = self._closing = False
        self._judged = threading.Event()
        self._bell, self._bell_pull = socket.socketpair()
        self._bell_pull.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._bell, selectors.EVENT_READ)
        for peer, connection in peers.items():
            connection.settimeout(_MESSAGE_SECONDS)
            self._selector.register(connection, selectors.EVENT_READ, peer)
        self._thread = threading.Thread(target=self._run, name="synclab-heartbeat", daemon=True)
        self._thread.start()

    def tolerate(self, on_presence: Callable[..., None]) -> None:
        """From now on only rank 0 is judged. It calls ``on_presence(worker, alive=...)`` in each beat."""
        self._on_presence, self._judge.spared = on_presence, self._peers.keys() - {0}

    def request(self, request: StopRequest) -> None:
        """Safe in a signal handler."""
        self.gates.requested |= request
        self._ring()

    def send_note(self, peer: int, note: Any) -> None:
        """See ``ReplicaGroup.send_note``."""
        self._notes.append((peer, note))
        self._ring()

    def explain(self, failure: str | None, seconds: float) -> Verdict | None:
        """The training thread is unwinding. Unless a verdict comes in time, ``failure`` is the cause."""
        self._unwinding = True
        if not self._judged.wait(seconds):
            self._failure = failure
            self._ring()
        return self.verdict

    def close(self) -> None:
        self._unwinding = self._closing = True
        self._ring()
        self._thread.join()
        if self.verdict is not None and not self.verdict.delay:
            self._halt.kill_others()
            self._halt.limit_shutdown()
        self._selector.close()
        for connection in (*self._peers.values(), self._bell, self._bell_pull):
            connection.close()

    def _ring(self) -> None:
        with suppress(OSError):
            self._bell_pull.send(b"!")

    def _run(self) -> None:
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
        for key, _ in self._selector.select(max(seconds, 0)):
            if key.fileobj is self._bell:
                self._bell.recv(4096)
            elif key.data in self._peers:
                try:
                    messages = self._inboxes[key.data].take(self._peers[key.data])
                except OSError as error:
                    self._lose(key.data, error)
                    continue
                for kind, numbers, text in messages:
                    if key.data in self._peers:
                        self._hear(key.data, kind, numbers, text)

    def _send_notes(self) -> None:
        while self._notes:
            peer, note = self._notes.popleft()
            if peer in self._peers:
                with suppress(OSError):
                    wire.send(self._peers[peer], [Kind.NOTE, [], note])

    def _hear(self, peer: int, kind: Kind, numbers: list[int], text: str) -> None:
        first, second, stalled, *_ = *numbers, 0, 0, 0
        self._heartbeat.hear(peer)
        if kind == Kind.HEARTBEAT:
            self._readings[peer] = Reading(State(first), second)
            self._whereabouts[peer] = text
            self._stalled = self._stalled | {peer} if stalled else self._stalled - {peer}
        elif kind == Kind.LEAVE:
            self._forget(peer)
            self._some_left = True
        elif kind == Kind.VERDICT:
            self._blame(peer, Verdict(text, first))
        elif kind == Kind.REQUEST:
            self._requests |= first
        elif kind == Kind.ASK:
            self._tell(Kind.NEXT_GATE, self.gates.ask())
        elif kind == Kind.NEXT_GATE and self._next_gates is not None:
            self._next_gates[peer] = first
        elif kind == Kind.STOP_AT:
            self.gates.answer(first, second)
        elif kind == Kind.NOTE:
            self.on_note(peer, text)

    def _beat(self) -> None:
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
            silent_workers = self._take_attendance(self._on_presence)
            judged = {rank: Reading(judged[rank].state, 0) for rank in judged.keys() - silent_workers}
        elif self._silent_for(self._judge.limit):
            silent = self._silent_for(self._judge.limit - 2)
            alone = self._rank > 0 or len(silent) == len(self._peers) > 1
            self._conclude(self._judge.cut_off(self._rank) if alone else self._judge.silent(silent))
        places = {**self._whereabouts, 0: where}
        if self._rank == 0 and (verdict := self._judge.consider(judged, places)):
            self._conclude(verdict)

    def _silent_for(self, beats: int) -> set[int]:
        """The peers that have been silent for longer than this."""
        return {peer for peer in self._peers if self._heartbeat.silence(peer) > beats * self._period}

    def _take_attendance(self, on_presence: Callable[..., None]) -> set[int]:
        silent = self._silent_for(BEATS_PER_TIMEOUT)
        if 0 in silent:
            silence = f"has not answered for {self._patience:g} s"
            self._conclude(Verdict(f"The interaction node, which runs in rank 0's process, {silence}."))
        for worker in self._peers.keys() - {0}:
            on_presence(worker, alive=worker not in silent | self._stalled | self._judge.stuck)
        return silent

    def _agree_on_gate(self) -> None:
        if self._rank > 0:
            if not self._peers:
                self.gates.answer(NEVER, 0)
            elif self.gates.requested and not self._request_sent:
                self._request_sent = True
                self._tell(Kind.REQUEST, self.gates.requested)
            return
        self._requests |= self.gates.requested
        if not self._requests or self._decided:
            return
        if self._next_gates is None:
            self._next_gates = {0: self.gates.ask()}
            self._tell(Kind.ASK)
            self._answers_due = time.monotonic() + _ANSWER_SECONDS if self._on_presence else 0.0
        if self._peers.keys() <= self._next_gates.keys() or 0 < self._answers_due <= time.monotonic():
            self._decided = True
            self._answers_due = 0.0
            self.lost |= self._peers.keys() - self._next_gates.keys()
            target = NEVER if self._some_left else max(self._next_gates.values())
            self._tell(Kind.STOP_AT, target, self._requests)
            self.gates.answer(target, self._requests)

    def _announce_failure(self, failure: str) -> None:
        self._failure, self._failed_itself = None, self.verdict is None
        self._conclude(Verdict(f"Rank {self._rank} failed: {failure}", _OWN_ERROR_SECONDS))

    def _lose(self, peer: int, error: OSError) -> None:
        killed = isinstance(error, ConnectionError)
        cause = "has ended without warning: it was killed, or crashed" if killed else f"is cut off ({error})"
        self._blame(peer, Verdict(f"Rank {peer} {cause}."))

    def _blame(self, peer: int, verdict: Verdict) -> None:
        self._forget(peer)
        self.lost.add(peer)
        if not self._on_presence:
            self._conclude(verdict)
        elif peer == 0:
            text = f"{verdict.text} The interaction node ran in its process."
            self._conclude(Verdict(text, _OWN_ERROR_SECONDS))

    def _forget(self, peer: int) -> None:
        if self._on_presence is not None and peer > 0:
            self._on_presence(peer, alive=False)
        self._selector.unregister(self._peers[peer])
        wire.hang_up(self._peers.pop(peer))

    def _conclude(self, verdict: Verdict) -> None:
        if self.verdict is None:
            self.verdict = verdict
            self._tell(Kind.VERDICT, int(verdict.delay), text=verdict.text)

    def _tell(self, kind: Kind, *numbers: int, text: str = "") -> None:
        for connection in self._peers.values():
            # Reading shows what is wrong with a connection, after any last words on it.
            with suppress(OSError):
                wire.send(connection, [kind, list(map(int, numbers)), text])

    def _enforce(self, verdict: Verdict) -> None:
        text = f"{verdict.text} Rank {self._rank} stops; resume from the last checkpoint."

        def unless_unwinding() -> str | None:
            was_unwinding = self._unwinding
            self._unwinding = True
            return None if was_unwinding else text

        # An error in a loop's own backward pass is printed before synclab can add the lost rank's name.
        if self._wait_for_close(verdict.delay) and verdict.delay:
            return
        say(text)
        self._halt.interrupt(unless_unwinding)
        closed = self._wait_for_close(_NOTICE_SECONDS)
        if not closed and not self._wait_for_close(self._unwinding * _UNWIND_SECONDS):
            self._halt.exit()

    def _wait_for_close(self, seconds: float) -> bool:
        """A checkpoint that is being written gets the time it needs."""
        deadline = time.monotonic() + seconds
        while not self._closing and (time.monotonic() < deadline or self._progress.is_writing):
            time.sleep(0.01)
        return self._closing

    def _say_goodbye(self) -> None:
        """Waits for the peers to hang up, since closing on unread data could discard the goodbye."""
        self._tell(Kind.LEAVE)
        self._selector.unregister(self._bell)
        deadline = time.monotonic() + _MESSAGE_SECONDS
        while self._peers and (left := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                with suppress(OSError):
                    messages = self._inboxes[key.data].take(self._peers[key.data])
                    if all(kind != Kind.LEAVE for kind, *_ in messages):
                        continue
                self._forget(key.data)
