"""An agreed model that is renewed fragment by fragment, while training goes on."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from synclab._tensors import copied_to, shared_tensors
from synclab.codecs import Codec, Layout
from synclab.codecs.fragments import Piece, fragment
from synclab.core.agreed_model import AgreedModel
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.pseudo_gradient import PseudoGradient, finite, minus
from synclab.routes import Route


class StreamedModel(AgreedModel):
    """One fragment travels at a time. On its arrival θᵢ ← θ + (θᵢ now − θᵢ when sent), so no step is lost.

    A fragment arrives when the next one leaves, however fast the link is, so the result does not depend on
    timing. Buffers travel with the first fragment.
    """

    def __init__(
        self, module: nn.Module, route: Route, codec: Codec | None, lr: float, momentum: float, fragments: int
    ) -> None:
        super().__init__(module, route, codec, lr, momentum)
        self._fragments = fragments
        self._device = next(module.parameters()).device
        self._exchanges = ExchangeThread(self._device, threaded=route.blocks_host)
        self._in_flight: torch.futures.Future[Tensor] | None = None
        self._ballot: tuple[list[str], Tensor] = [], torch.empty(0)
        self._on_the_way: list[tuple[Piece, Tensor, Tensor]] = []
        """Each piece with its outer step, and this rank's values when it left."""

    def send(self, index: int, weight: float | None) -> None:
        local, first = shared_tensors(self._module), not self._moving
        self._receive(local)
        trained = self._trained(local)
        if first:
            self._notice_changes(local)
        elif index == 0:
            self._ballot = self._votes(local)
        whole = Layout.of({name: tensor for name, tensor in local.items() if name in trained})
        pieces = fragment(whole, index, self._fragments)
        coded = {piece.label for piece in pieces}
        pieces += [Piece(name) for name in local if index == 0 and name in self._moving - trained]

        sent = {piece.label: piece.of(local[piece.name]).clone() for piece in pieces}
        theta = {piece.label: piece.of(self._theta[piece.name]) for piece in pieces}
        momenta = {piece.label: self._momentum_of(piece) for piece in pieces if piece.label in coded}
        deltas, (still, votes) = PseudoGradient(sent, theta, coded), self._ballot

        def exchange() -> None:
            if still:
                self._route.sum(votes)
            deltas.average(self._route, self._codec, weight)
            for label, momentum in momenta.items():
                self._with_momentum(deltas.views[label], momentum)

        self._on_the_way = [(piece, deltas.views[piece.label], sent[piece.label]) for piece in pieces]
        self._in_flight = self._exchanges.submit(exchange, deltas.flat.to(self._device))

    def settle(self) -> None:
        if self._in_flight is not None:
            in_flight, self._in_flight = self._in_flight, None
            in_flight.wait()
            self._count_votes(*self._ballot)
            self._ballot = [], torch.empty(0)

    def adopt_mean(self, weight: float | None = None) -> dict[str, Tensor]:
        self.settle()
        replaced = super().adopt_mean(weight)
        self._flat = torch.empty(0)
        return replaced

    def values(self) -> dict[Tensor, Tensor]:
        """θ, under the module's own tensors. It changes only when a fragment arrives."""
        named = (*self._module.named_parameters(), *self._module.named_buffers())
        return {
            own: torch.view_as_complex(self._theta[name])
            if own.is_complex()
            else self._theta[name].to(own.dtype)
            for name, own in named
            if name in self._theta
        }

    def close(self) -> None:
        self._exchanges.close()

    def local_state(self) -> dict[str, Any]:
        return {
            "on_the_way": [(piece.name, piece.rows, step, sent) for piece, step, sent in self._on_the_way]
        }

    def load_local_state(self, state: dict[str, Any]) -> None:
        saved = copied_to(self._device, state.get("on_the_way", []))
        self._on_the_way = [(Piece(name, rows), step, sent) for name, rows, step, sent in saved]

    def _momentum_of(self, piece: Piece) -> Tensor | None:
        momentum = self._momentum(piece.name)
        return None if momentum is None else piece.of(momentum)

    def _receive(self, local: dict[str, Tensor]) -> None:
        self.settle()
        for piece, step, sent in self._on_the_way:
            own, theta = piece.of(local[piece.name]), piece.of(self._theta[piece.name])
            if piece.rows is not None:
                own.sub_(sent).add_(theta.sub_(step, alpha=self._lr).to(own.dtype))
            else:
                theta.copy_(minus(theta, step, own))
                # Kept between the mean and the rank's own value, a variance cannot turn negative.
                now = own.to(theta.dtype)
                moved = (now + theta - finite(sent.to(theta.dtype))).nan_to_num(0.0, math.inf, -math.inf)
                own.copy_(moved.clamp(now.minimum(theta), now.maximum(theta)))
        self._on_the_way = []
