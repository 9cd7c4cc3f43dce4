"""Model averaging that overlaps its exchanges with training, one fragment of the model at a time."""

import math
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import copied_to
from synclab.codecs import Layout
from synclab.codecs.fragments import Piece, fragment
from synclab.core.agreed_model import AgreedModel, voted_for
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.pseudo_gradient import PseudoGradient, finite, subtract_delta, weight_factor


class StreamedModel(AgreedModel):
    """An ``AgreedModel`` whose θ is updated by fragments, each averaged in the background.

    One fragment is in flight at a time. When it arrives, θᵢ ← θ + (θᵢ now − θᵢ when sent), so that no local
    step is lost. It arrives when the next one is sent, however fast the link is, so the result does not
    depend on timing.

    Buffers are sent with the first fragment. Edited parameters restart just before that, while all ranks
    wait.
    """

    def __init__(self, *rule: Any, fragments: int) -> None:
        super().__init__(*rule)
        self._fragments = fragments
        self.sent = 0
        """The number of fragments sent so far. All but the last have arrived."""
        self._exchanges = ExchangeThread(self._device, threaded=self._route.blocks_host)
        self._in_flight: torch.futures.Future[Tensor] | None = None
        # The first vote creates a process group, which blocks. Do that now, and not within a step.
        self._start_edit_vote()
        self._change_votes: tuple[list[str], Tensor] = [], torch.empty(0)
        self._pieces_in_flight: list[tuple[Piece, Tensor, Tensor]] = []
        """Each piece of the fragment, with its outer step and this rank's values when it was sent."""

    def send(self, index: int, weight: float | None) -> None:
        """Apply the previous fragment, and start averaging fragment ``index``."""
        local = self._replica.tensors()
        first = self.sent == 0
        self.sent += 1
        with self._replica.edits.own_changes():
            self._read_edit_vote()
            self._receive(local)
            trained = self._admit_trained(local)
            if index == 0 and self._edited:
                self._restart(local, trained, weight_factor(self._route, weight, self._device))
        own_edits = self._start_edit_vote()
        # Votes on changed buffers normally go with the fragment, so that no rank waits for them.
        votes_now = first or (index == 0 and self._replica.group.sharded)
        changed = self._changed_without_theta(local) if votes_now else self._changed & self._digests.keys()
        self._admit(changed, local)
        if index == 0 and not votes_now:
            self._change_votes = self._votes(local)
        whole = Layout.of({name: tensor for name, tensor in local.items() if name in trained})
        pieces = [
            piece for piece in fragment(whole, index, self._fragments) if piece.name not in self._edited
        ]
        coded = {piece.label for piece in pieces}
        if index == 0 and not self._edited:
            pieces += [Piece(name) for name in local if name in self._theta.keys() - trained]

        sent = {piece.label: piece.of(local[piece.name]).clone() for piece in pieces}
        theta = {piece.label: piece.of(self._theta[piece.name]) for piece in pieces}
        momenta = {piece.label: self._momentum_of(piece) for piece in pieces if piece.label in coded}
        deltas = PseudoGradient(sent, theta, coded)
        tracked, votes = self._change_votes
        for piece in pieces:
            if piece.name in own_edits:
                deltas.views[piece.label].zero_()

        def average() -> None:
            if tracked:
                self._route.sum(votes)
            self._average(deltas, self._codec, weight)

        def exchange() -> None:
            self._replica.group.exchange(average, undo=[votes, deltas.flat, self._codec], lane="fragments")
            for label, momentum in momenta.items():
                self._with_momentum(deltas.views[label], momentum)

        self._pieces_in_flight = [(piece, deltas.views[piece.label], sent[piece.label]) for piece in pieces]
        self._in_flight = self._exchanges.submit(exchange, deltas.flat.to(self._device))

    def settle(self) -> None:
        super().settle()
        if self._in_flight is not None:
            in_flight = self._in_flight
            self._in_flight = None
            in_flight.wait()
            self._changed |= voted_for(*self._change_votes)
            self._offload_codec()
            self._change_votes = [], torch.empty(0)

    def hand_over(self) -> dict[str, Any]:
        """Apply the fragment in flight first, so that θ is all that a joining node needs."""
        with self._replica.edits.own_changes():
            self._receive(self._replica.tensors())
        return super().hand_over() | {"sent": self.sent}

    def close(self) -> None:
        super().close()
        self._exchanges.close()

    def local_state(self) -> dict[str, Any]:
        pieces = [(piece.name, piece.rows, step, sent) for piece, step, sent in self._pieces_in_flight]
        return super().local_state() | {"on_the_way": pieces, "sent": self.sent}

    def load_local_state(self, state: dict[str, Any]) -> None:
        super().load_local_state(state)
        # The state may come from a run without overlap, or from a join, and then has no fragment in flight.
        saved = copied_to(self._device, state.get("on_the_way", []))
        self._pieces_in_flight = [(Piece(name, rows), step, sent) for name, rows, step, sent in saved]
        self.sent = state.get("sent", 0)

    def _momentum_of(self, piece: Piece) -> Tensor | None:
        momentum = self._momentum(piece.name)
        return None if momentum is None else piece.of(momentum)

    def _receive(self, local: dict[str, Tensor]) -> None:
        """Apply the fragment that has been averaged to θ and to the replica's weights."""
        edited = self._edited | self._replica.edits.edited()
        stale = self._with_buffers(edited, self._trained_names())
        for piece, step, sent in self._pieces_in_flight:
            # θ moves alike on all ranks, but a rank that has loaded other weights must keep them as they are.
            own = piece.of(local[piece.name])
            own = own.clone() if piece.name in stale else own
            with self._storage.changing(piece.of(self._theta[piece.name])) as theta:
                if piece.rows is not None:
                    own.sub_(sent).add_(theta.sub_(step, alpha=self._lr).to(own.dtype))
                    continue
                # A piece without rows is a buffer or a frozen parameter.
                theta.copy_(subtract_delta(theta, step, own))
                # Kept between the mean and the rank's own value, a variance cannot turn negative.
                now = own.to(theta.dtype)
                now = theta.where(now.isnan(), now)
                moved = (now + theta - finite(sent.to(theta.dtype))).nan_to_num(0.0, math.inf, -math.inf)
                own.copy_(moved.clamp(now.minimum(theta), now.maximum(theta)))
        self._pieces_in_flight = []
