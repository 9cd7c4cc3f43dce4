"""An agreed model that is renewed fragment by fragment, while training goes on."""

import math
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import copied_to
from synclab.codecs import Layout
from synclab.codecs.fragments import Piece, fragment
from synclab.core.agreed_model import AgreedModel, elected
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.pseudo_gradient import PseudoGradient, finite, minus, weight_factor


class StreamedModel(AgreedModel):
    """One fragment travels at a time. On its arrival θᵢ ← θ + (θᵢ now − θᵢ when sent), so no step is lost.

    A fragment arrives when the next one leaves, however fast the link is, so the result does not depend on
    timing. Buffers travel with the first fragment. Edited parameters restart when that leaves, and all wait.
    """

    def __init__(self, *rule: Any, fragments: int) -> None:
        super().__init__(*rule)
        self._fragments = fragments
        self.sent = 0
        """How many fragments have left. All but the last have arrived."""
        self._exchanges = ExchangeThread(self._device, threaded=self._route.blocks_host)
        self._in_flight: torch.futures.Future[Tensor] | None = None
        # The first vote sets up its process group, for which all wait. No step should.
        self._start_edit_vote()
        self._ballot: tuple[list[str], Tensor] = [], torch.empty(0)
        self._on_the_way: list[tuple[Piece, Tensor, Tensor]] = []
        """Each piece with its outer step, and this rank's values when it left."""

    def send(self, index: int, weight: float | None) -> None:
        local = self._replica.tensors()
        first = self.sent == 0
        self.sent += 1
        with self._replica.edits.own_changes():
            self._learn_of_edits()
            self._receive(local)
            trained = self._admit_trained(local)
            if index == 0 and self._edited:
                self._restart(local, trained, weight_factor(self._route, weight, self._device))
        own_edits = self._start_edit_vote()
        # Votes travel with the fragment, so that nobody waits for them.
        at_once = first or (index == 0 and self._replica.group.sharded)
        self._admit(self._changes(local) if at_once else self._changed & self._digests.keys(), local)
        if index == 0 and not at_once:
            self._ballot = self._votes(local)
        whole = Layout.of({name: tensor for name, tensor in local.items() if name in trained})
        pieces = [each for each in fragment(whole, index, self._fragments) if each.name not in self._edited]
        coded = {piece.label for piece in pieces}
        if index == 0 and not self._edited:
            pieces += [Piece(name) for name in local if name in self._theta.keys() - trained]

        sent = {piece.label: piece.of(local[piece.name]).clone() for piece in pieces}
        theta = {piece.label: piece.of(self._theta[piece.name]) for piece in pieces}
        momenta = {piece.label: self._momentum_of(piece) for piece in pieces if piece.label in coded}
        deltas = PseudoGradient(sent, theta, coded)
        (still, votes) = self._ballot
        for piece in pieces:
            if piece.name in own_edits:
                deltas.views[piece.label].zero_()

        def average() -> None:
            if still:
                self._route.sum(votes)
            self._average(deltas, weight)

        def exchange() -> None:
            self._replica.group.exchange(average, undo=[votes, deltas.flat, self._codec], lane="fragments")
            for label, momentum in momenta.items():
                self._with_momentum(deltas.views[label], momentum)

        self._on_the_way = [(piece, deltas.views[piece.label], sent[piece.label]) for piece in pieces]
        self._in_flight = self._exchanges.submit(exchange, deltas.flat.to(self._device))

    def settle(self) -> None:
        super().settle()
        if self._in_flight is not None:
            in_flight = self._in_flight
            self._in_flight = None
            in_flight.wait()
            self._changed |= elected(*self._ballot)
            self._offload_codec()
            self._ballot = [], torch.empty(0)

    def hand_over(self) -> dict[str, Any]:
        """The fragment that is on its way arrives now, so that θ is all that a newcomer needs."""
        with self._replica.edits.own_changes():
            self._receive(self._replica.tensors())
        return super().hand_over() | {"sent": self.sent}

    def close(self) -> None:
        super().close()
        self._exchanges.close()

    def local_state(self) -> dict[str, Any]:
        pieces = [(piece.name, piece.rows, step, sent) for piece, step, sent in self._on_the_way]
        return super().local_state() | {"on_the_way": pieces, "sent": self.sent}

    def load_local_state(self, state: dict[str, Any]) -> None:
        super().load_local_state(state)
        # The state may come from a run without overlap, or from a join, and then has no fragment in flight.
        saved = copied_to(self._device, state.get("on_the_way", []))
        self._on_the_way = [(Piece(name, rows), step, sent) for name, rows, step, sent in saved]
        self.sent = state.get("sent", 0)

    def _momentum_of(self, piece: Piece) -> Tensor | None:
        momentum = self._momentum(piece.name)
        return None if momentum is None else piece.of(momentum)

    def _receive(self, local: dict[str, Tensor]) -> None:
        edited = self._edited | self._replica.edits.edited()
        stale = self._with_buffers(edited, self._trained_names())
        for piece, step, sent in self._on_the_way:
            # θ moves alike on all ranks, but a rank that has loaded other weights must keep them as they are.
            own = piece.of(local[piece.name])
            own = own.clone() if piece.name in stale else own
            with self._storage.changing(piece.of(self._theta[piece.name])) as theta:
                if piece.rows is not None:
                    own.sub_(sent).add_(theta.sub_(step, alpha=self._lr).to(own.dtype))
                    continue
                theta.copy_(minus(theta, step, own))
                # Kept between the mean and the rank's own value, a variance cannot turn negative.
                now = own.to(theta.dtype)
                now = theta.where(now.isnan(), now)
                moved = (now + theta - finite(sent.to(theta.dtype))).nan_to_num(0.0, math.inf, -math.inf)
                own.copy_(moved.clamp(now.minimum(theta), now.maximum(theta)))
        self._on_the_way = []
