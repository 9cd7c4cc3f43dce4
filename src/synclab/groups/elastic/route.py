"""Runs any of synclab's routes in an elastic job, among the members of the current view.

``ViewRoute`` wraps the user's route and makes each call a transaction. The route, which has no process group
here, hands the call to a ``MeshCarrier``. That runs the route's plan over the members' own connections.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.views import rank_of
from synclab.groups.elastic.wiring import Wiring
from synclab.net.values import bytes_of
from synclab.routes.base import Cost, Encoding, Place, Route
from synclab.routes.pipeline import Pending, Pipeline, Post, Receipt
from synclab.routes.plans import Plan, Stage

if TYPE_CHECKING:
    from synclab.groups.elastic.group import ElasticGroup


class ViewRoute(Route):
    """A route whose calls are atomic. Inside ``group.exchange`` a call is part of that exchange.

    Args:
        route: The route to wrap. Its public attributes show through.
        group: The group whose exchanges the calls become.
        lane: The lane for calls that are made outside any exchange.
        team: A carrier that limits the route to some of the members.
    """

    def __init__(self, route: Route, group: "ElasticGroup", lane: str, team: "MeshCarrier | None" = None):
        self._route = route
        self._group = group
        self._lane = lane
        self._team = team

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._route, name)

    @property
    def given(self) -> Route:
        return self._route

    @property
    def workers(self) -> int:  # type: ignore[override]
        """How many members take part in the current exchange, or outside one, how many are not lost."""
        attempt = self._group.attempt
        if attempt is None:
            return self._group.size - len(self._group.lost)
        return len(attempt.names) if self._team is None else self._team.workers

    def connect(self, place: Place) -> None:
        self._route.connect(replace(place, carrier=self._team or place.carrier))

    def close(self) -> None:
        self._route.close()

    def sum(self, flat: Tensor) -> None:
        self._run(lambda: self._route.sum(flat), undo=[flat])

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        self._run(lambda: self._route.sum_encoded(flat, residual, encoding), undo=[flat, residual])

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        """Gather a row from each member that takes part. Any further rows repeat the first."""

        def gather() -> None:
            count = self.workers
            if count > len(gathered):
                raise ValueError("In an elastic job, make the rows for all_gather inside group.exchange.")
            self._route.all_gather(flat, gathered[:count])
            gathered[count:] = gathered[0].clone()

        self._run(gather, undo=[])

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return self._route.sum_cost(nbytes, workers)

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return self._route.gather_cost(nbytes, workers)

    def channels(self, device: torch.device) -> list[Route]:
        # All members need equally many channels, so the job's kind of device counts, not this member's.
        job_device = torch.device("cuda" if self._group.admission.has_gpus else "cpu")
        channels = enumerate(self._route.channels(job_device))
        return [ViewRoute(route, self._group, f"{self._lane}.{number}") for number, route in channels]

    def state_dict(self) -> dict[str, Any]:
        return self._route.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._route.load_state_dict(state)

    def _run(self, call: Callable[[], None], undo: Sequence[Tensor]) -> None:
        def work() -> None:
            self._route.workers = self.workers
            call()

        self._group.exchange(work, undo=undo, lane=self._lane, among=self._route.sites)


class MeshCarrier:
    """The ``Carrier`` of an elastic job: runs a route's plans over the mesh, in the current attempt.

    Args:
        wiring: Chooses the plans and the paths.
        current: Returns the calling thread's attempt.
        among: Picks the members that take part from an attempt. By default all do.
    """

    def __init__(
        self,
        wiring: Wiring,
        current: Callable[[], Attempt | None],
        among: Callable[[Attempt], list[str]] = lambda attempt: attempt.names,
    ) -> None:
        self._wiring = wiring
        self._among = among
        self._current = current
        self._pipelines: dict[str, _OverMesh] = defaultdict(lambda: _OverMesh(wiring))

    @property
    def workers(self) -> int:
        return len(self._among(self._attempt))

    @property
    def ranks(self) -> list[int]:
        return list(map(rank_of, self._among(self._attempt)))

    def sum(self, route: Route, flat: Tensor) -> None:
        if self.workers > 1:
            whole = flat.contiguous().view(-1)
            pipeline, sums, _ = self._plans(route, whole.nbytes)
            pipeline.sum(sums, whole)
            flat.copy_(whole.view_as(flat))

    def sum_encoded(self, route: Route, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        if self.workers > 1:
            pipeline, sums, _ = self._plans(route, 0)
            pipeline.sum_encoded(sums, flat, residual, encoding)
        else:
            flat.add_(residual)
            residual.zero_()

    def all_gather(self, route: Route, flat: Tensor, gathered: Tensor) -> None:
        attempt = self._attempt
        gathered[self._among(attempt).index(attempt.name)] = flat
        self.fill_rows(route, gathered.view(self.workers, -1))

    def fill_rows(self, route: Route, rows: Tensor) -> None:
        if self.workers > 1:
            pipeline, _, gathers = self._plans(route, rows.nbytes)
            pipeline.all_gather(gathers, rows)

    @property
    def _attempt(self) -> Attempt:
        attempt = self._current()
        assert attempt is not None
        return attempt

    def _plans(self, route: Route, nbytes: int) -> tuple[Pipeline, list[Plan], list[Plan]]:
        """This lane's pipeline, set up for the current attempt, and the plans for a sum and a gather."""
        attempt = self._attempt
        attempt.compare_labels()
        pipeline = self._pipelines[attempt.lane]
        names = self._among(attempt)
        pipeline.begin(attempt, names)
        return pipeline, *self._wiring.lanes(route, names, attempt.name, nbytes)


class _OverMesh(Pipeline):
    """A ``Pipeline`` whose messages travel as an attempt's mail, instead of through gloo."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__(0, [], [])
        self._wiring = wiring

    def begin(self, attempt: Attempt, names: list[str]) -> None:
        """Use this attempt for the next calls, with ``names`` as the plans' nodes."""
        self._attempt = attempt
        self._names = names
        self._node = names.index(attempt.name)

    def _post(self, call: Post, stage: Stage, peer: int, tensor: Tensor, tag: int) -> Pending | None:
        attempt = self._attempt
        name = self._names[peer]
        topic = f"{tag}/{stage.port}"
        if not tensor.numel():
            return None
        if call is dist.isend:
            path = self._wiring.path(attempt.view, attempt.name, name, stage.port)
            attempt.send_packet(name, topic, (None, bytes_of(tensor).copy()), path)
            return None

        def receive() -> None:
            bytes_of(tensor)[:] = attempt.receive_packet(name, topic)[1]

        return Receipt(receive)
