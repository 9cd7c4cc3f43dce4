"""Mean fusion: asynchronous training around a parameter server, the paper's *interaction node*."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from synclab import codecs
from synclab._checks import is_count, is_number, require, require_outer_step, require_server, unknown
from synclab.balance.feeds import Turn
from synclab.codecs import Codec
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.claiming import Claiming
from synclab.core.spec import Spec, Stats
from synclab.server.claims import Claims
from synclab.server.fusion import DelayedMomentum, Fusion, LatestMean, Rule
from synclab.server.members import Members
from synclab.server.messages import Kind
from synclab.server.neuron_node import NeuronNode
from synclab.server.node import Service


class MeanFusion(Algorithm):
    """Trains with no barrier: sampled workers exchange their models with an interaction node.

    The interaction node is a server in threads of rank 0's process. Workers claim batches from one counter,
    so fast ones take more. Validation and the end of training see one fused model. If a worker dies or
    freezes, the others go on. If rank 0 does, all stop.

    From "The Asynchronous Training Algorithm Based on Sampling and Mean Fusion for Distributed RNN", IEEE
    Access, 2020. ``fusion="delta"`` is the delayed Nesterov update of https://arxiv.org/abs/2401.09135.

    Args:
        sample_rate: The probability that a worker starts an exchange after a step. A worker has at most one
            under way, so a slow link lowers the rate by itself.
        sampling: ``"random"`` draws after each step. ``"in_turn"`` keeps that rate with even gaps, which the
            workers start one after another, so that no copy at the interaction node grows old by chance.
        fusion: ``"mean"``, the paper's rule, makes the fused model θ the mean of every worker's latest model.
            With ``"delta"``, each arriving delta Δ of the M workers moves θ by ηΔ/M, and every M-th also does
            m ← βm + ΣΔ/M, θ ← θ − ηβm.
        max_staleness: The most steps of the cluster by which the fused model that a worker trains from may be
            out of date. At the bound, the worker waits for a newer one. ``None`` sets no bound.
        outer_lr: With ``"delta"``, the learning rate η.
        outer_momentum: With ``"delta"``, the delayed Nesterov momentum β. Keep it under 0.3.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``. It applies in both directions.
        patience: Seconds of silence after which a worker, or the interaction node, counts as frozen.
        dedicated_node: Rank 0 only serves and does not train, so that the interaction node has its link to
            itself.
        own_data: Must be ``False``: a worker here counts by its speed, not by its share of the data.
    """

    state_name = "fusion"
    _metrics: dict[str, float]
    _staleness: list[int]

    def __init__(
        self,
        *,
        sample_rate: float = 0.25,
        sampling: Literal["random", "in_turn"] = "random",
        fusion: Literal["mean", "delta"] = "mean",
        max_staleness: int | None = None,
        outer_lr: float = 0.8,
        outer_momentum: float = 0.2,
        codec: str | Codec | None = None,
        patience: float = 20.0,
        dedicated_node: bool = False,
        own_data: bool = False,
    ) -> None:
        is_probability = is_number(sample_rate) and 0 < sample_rate <= 1
        require(is_probability, "sample_rate", sample_rate, "above 0 and at most 1")
        if sampling not in ("random", "in_turn"):
            raise ValueError(unknown("sampling", sampling, ["random", "in_turn"]))
        if fusion not in ("mean", "delta"):
            raise ValueError(unknown("fusion", fusion, ["mean", "delta"]))
        is_bound = max_staleness in (None, 0) or is_count(max_staleness)
        require(is_bound, "max_staleness", max_staleness, "a whole number of 0 or more, or None")
        require_outer_step(outer_lr, outer_momentum)
        require_server(patience, dedicated_node, own_data)
        self.sample_rate = sample_rate
        self.fusion = fusion
        self.max_staleness = max_staleness
        self.outer_lr = outer_lr
        self.outer_momentum = outer_momentum
        self.codec = codecs.resolve(codec)
        self.sampling = sampling
        self.patience = patience
        self.dedicated_node = dedicated_node
        self.close()

    def spec(self) -> Spec:
        rule = Spec("fusion", codec=self.codec, every=1 / self.sample_rate, momentum=self.fusion == "delta")
        return replace(rule, patience=self.patience, dedicated=self.dedicated_node)

    def stats(self) -> Stats:
        return Stats(not self._replicas_differ, metrics=self._metrics, agreed_weights=self._fused_weights)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        self._claiming = Claiming(replica.group, self._take_turn, self.dedicated_node)
        replica.shares = self._claiming

    def start(self) -> None:
        group = self.replica.group
        step = self.replica.step
        self.close()
        self._link = group.serve(self._offer_services, dedicated=self.dedicated_node)
        self._claiming.counter = self._link.control
        self._random = random.Random(f"{torch.initial_seed()} {group.rank} {step}")
        self._turn_credit = group.rank / group.size
        """For ``"in_turn"``: it grows by the sample rate at each step, and the worker is sampled at 1."""
        self._sampled = False
        """Whether this worker has been sampled, and has yet to start that exchange."""
        self._fused_at_step = step
        """The cluster's step at which this worker asked for the fused model that it trains from."""
        self._asked_at_step = step
        """The same for the exchange that is under way."""
        self._begin_fusing({})

    def before_epoch(self) -> None:
        # Layers may have been frozen or unfrozen.
        if self._trained().keys() != self._neuron.parameters.keys():
            self.agree()
            self._begin_fusing(self._momenta())

    def _take_turn(self, turn: Turn) -> Iterator[Turn]:
        """Wrap one optimiser step: adopt a fused model before it, and perhaps start an exchange after it."""
        step = self.replica.step
        self._finish_exchange(wait=False)
        while self.max_staleness is not None and step - self._fused_at_step > self.max_staleness:
            self._start_exchange()
            self._finish_exchange(wait=True)
        self._staleness.append(step - self._fused_at_step)
        yield turn
        self._finish_exchange(wait=False)
        self._sampled |= self._is_sampled()
        if self._sampled:
            self._start_exchange()

    def _is_sampled(self) -> bool:
        if self.sampling == "random":
            return self._random.random() < self.sample_rate
        sampled, self._turn_credit = divmod(self._turn_credit + self.sample_rate, 1)
        return bool(sampled)

    def after_step(self) -> None:
        self._replicas_differ = True

    def after_epoch(self) -> None:
        ages = self._staleness
        self._staleness = []
        own = None
        if ages:
            own = {"steps": len(ages), "staleness": sum(ages) / len(ages), "max_staleness": max(ages)}
        self._metrics = {
            f"fusion/{name}/rank{rank}": value
            for rank, figures in enumerate(self.replica.group.gather(own))
            for name, value in (figures or {}).items()
        }

    def agree(self) -> dict[str, Tensor]:
        """All workers send the rest of their progress, and go on from the fused model."""
        if self._replicas_differ:
            group = self.replica.group
            fused = self._neuron.parameters
            self._replicas_differ = False
            if group.trains:
                self._neuron.send_all_progress()
            group.average_where_different(
                {name: tensor for name, tensor in self.replica.tensors().items() if name not in fused}
            )
            final = None if self._server is None else self._server.settle()
            self._neuron.adopt(group.broadcast(final))
            self._fused_at_step = self.replica.step
        return {}

    def on_load(self) -> None:
        """Make the loaded weights the fused model, and drop the server's copies of the old ones."""
        self.replica.group.average_where_different(self.replica.tensors())
        self._begin_fusing({})

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        """Put the fused model so far in place on rank 0. Buffers are averaged, as rank 0 may not train."""
        if not self._replicas_differ:
            return {}
        rest = {
            name: tensor
            for name, tensor in self.replica.tensors().items()
            if name not in self._neuron.parameters
        }
        rest = {name: rest[name].clone() for name in self.replica.group.differing(rest)}
        self.replica.group.average_where_different(rest)
        fused = self._neuron.layout.views(self._server.current()) if self._server else {}
        return self.replica.adopt(rest | fused)

    def close(self) -> None:
        self._replicas_differ = False
        self._metrics = {}
        self._staleness = []
        vars(self).pop("_neuron", None)
        self._server: Fusion | None = None
        """The interaction node's side of the exchanges. Only rank 0 has one."""
        self._served: tuple[Members, dict[int, Service]] | None = None

    def shared_state(self) -> State:
        return {"momenta": self._momenta()}

    def load_state(self, shared: State, local: State) -> None:
        self.carry_over(shared)

    def carry_over(self, shared: State) -> None:
        self._begin_fusing(shared["momenta"])

    def _start_exchange(self) -> None:
        if not self._neuron.is_exchanging:
            self._neuron.start_exchange()
            self._sampled = False
            self._asked_at_step = self.replica.step

    def _finish_exchange(self, *, wait: bool) -> None:
        if self._neuron.finish_exchange(wait=wait):
            self._fused_at_step = self._asked_at_step

    def _trained(self) -> dict[str, Tensor]:
        """The parameters that are fused: those that require a gradient and that DDP would not ignore."""
        named = self.replica.named_parameters().items()
        shared = self.replica.tensors()
        return {name: parameter for name, parameter in named if parameter.requires_grad and name in shared}

    def _offer_services(self, members: Members, services: dict[int, Service]) -> None:
        """On rank 0, add the counter from which workers claim batches to the interaction node's services."""
        claims = Claims(members)
        self._served = (members, services)
        services |= {Kind.CLAIM: claims.claim, Kind.FOLLOW: claims.follow}

    def _begin_fusing(self, momenta: dict[str, Tensor]) -> None:
        """Set up the worker's side (the paper's *neuron node*), and on rank 0 the server's."""
        self._neuron = NeuronNode(self._trained(), self.codec, self._link)
        if self._served is not None:
            members, services = self._served
            theta = self._neuron.base.clone()
            layout = self._neuron.layout
            if self.fusion == "mean":
                rule: Rule = LatestMean(theta, members.training)
            else:
                rule = DelayedMomentum(theta, self.outer_lr, self.outer_momentum)
            self._server = Fusion(members, rule, layout, self.codec)
            services[Kind.FUSE] = self._server
            for name, momentum in self._momenta().items():
                momentum.copy_(momenta.get(name, momentum))
        # No worker may ask before the node can answer.
        self.replica.group.gather(None)

    def _momenta(self) -> dict[str, Tensor]:
        """Views of the server's momentum by parameter name. Empty except on rank 0 with ``"delta"``."""
        rule = None if self._server is None else self._server.rule
        return self._neuron.layout.views(rule.momentum) if isinstance(rule, DelayedMomentum) else {}

    def _fused_weights(self) -> dict[Tensor, Tensor]:
        """On rank 0, the fused value of each parameter, for ``Stats.agreed_weights``."""
        if self._server is None or not self._replicas_differ:
            return {}
        values = self._neuron.layout.views(self._server.current())
        named = (
            (name, parameter) for name, parameter in self.replica.named_parameters().items() if name in values
        )
        return {
            parameter: torch.view_as_complex(values[name]) if parameter.is_complex() else values[name]
            for name, parameter in named
        }
