"""The building blocks of the contract suite's cases: the ``@case`` decorator, assertions, and ``Rank``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from synclab.testing.probe import ROWS, Probe, first_loss, loss_of, weights

Stage = Callable[["Rank"], None]
"""A function that every rank runs. It raises if the contract is broken."""
_QUIET_FLAGS = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@dataclass(frozen=True)
class Subject:
    """The strategy, codec or route under test, with the arguments of ``synclab.testing.check``."""

    make: Callable[..., Any]
    """Builds a new instance of it."""
    exact: bool
    repeatable: bool


@dataclass(frozen=True)
class Case:
    """One test of the suite."""

    stages: tuple[tuple[int, Stage], ...]
    """A number of ranks, and what each of them runs. The stages share a working folder."""
    kind: str
    """What it applies to: "strategy", "codec" or "route"."""
    refusable: bool
    """Whether the subject may refuse it, by a ValueError before the first step."""


CASES: dict[str, Case] = {}


def case(
    *, kind: str = "strategy", ranks: int = 2, refusable: bool = False, setup: Stage | None = None
) -> Callable[[Stage], Stage]:
    """Decorator that registers a function as a case. Two ranks run its ``setup`` first."""

    def register(stage: Stage) -> Stage:
        before = () if setup is None else ((2, setup),)
        CASES[stage.__name__] = Case((*before, (ranks, stage)), kind, refusable)
        return stage

    return register


class StoppedWithCause(Exception):
    """Ends a case as passed: training has stopped with the right error, though other ranks may still wait."""


def expect(holds: object, otherwise: str) -> None:
    """Fail the case with the message ``otherwise`` unless ``holds`` is true."""
    if not holds:
        raise AssertionError(otherwise)


def expect_close(actual: object, expected: object, otherwise: str, tolerance: float = 0.0) -> None:
    """Fail the case unless two tensors, or containers of them, agree within an absolute ``tolerance``."""
    torch.testing.assert_close(
        actual,
        expected,
        rtol=0,
        atol=tolerance,
        msg=lambda details: f"{otherwise}. {' '.join(details.split())}",
    )


@contextmanager
def expect_error(*words: str) -> Iterator[None]:
    """Context that must raise a ValueError or RuntimeError whose message has all these words."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        expect(all(word in str(error) for word in words), f"the error does not name {words}: {error}")
    else:
        raise AssertionError("training went ahead")


def rows(count: int = ROWS, batch_size: int = 4, **options: Any) -> DataLoader[int]:
    """A loader of the row numbers below ``count``, by which a ``Probe`` looks up its samples."""
    return DataLoader(range(count), batch_size, **options)  # type: ignore[arg-type]


class Rank:
    """One process of a running case. It builds modules and trainers, and compares results across ranks."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.number = dist.get_rank()
        self.count = dist.get_world_size()
        self._modules: list[Probe] = []

    @cached_property
    def pl(self) -> Any:
        """The Lightning namespace that the strategy belongs to."""
        packages = {cls.__module__.partition(".")[0] for cls in type(self.subject.make()).__mro__}
        return import_module("lightning.pytorch" if "lightning" in packages else "pytorch_lightning")

    @cached_property
    def is_elastic(self) -> bool:
        algorithm = getattr(self.subject.make(), "algorithm", None)
        return algorithm is not None and algorithm.elastic

    @property
    def has_trained(self) -> bool:
        return any(module.seen for module in self._modules)

    def module(self, kind: type[Probe] = Probe, **options: Any) -> Any:
        """A LightningModule of the class ``kind``, in the Lightning namespace of the subject."""
        module = type(kind.__name__, (kind, self.pl.LightningModule), {})(**options)
        self._modules.append(module)
        return module

    def trainer(self, strategy: Any = None, plugins: tuple[Any, ...] = (), **flags: Any) -> Any:
        """A quiet CPU Trainer for one epoch, with the subject as its strategy unless another is given."""
        checkpointers = [
            callback
            for callback in flags.get("callbacks", ())
            if isinstance(callback, self.pl.callbacks.Checkpoint)
        ]
        defaults = {"max_epochs": 1, "num_sanity_val_steps": 0, "enable_checkpointing": bool(checkpointers)}
        environments = import_module(f"{self.pl.__name__}.plugins.environments")
        return self.pl.Trainer(
            strategy=strategy or self.subject.make(),
            accelerator="cpu",
            devices=1,
            num_nodes=self.count,
            plugins=[environments.LightningEnvironment(), *plugins],
            **_QUIET_FLAGS | defaults | flags,
        )

    def fit(self, module: Probe, loader: Any = None, ckpt_path: str | None = None, **flags: Any) -> Any:
        trainer = self.trainer(**flags)
        training = rows(shuffle=True) if loader is None else loader
        trainer.fit(module, training, val_dataloaders=rows(count=4), ckpt_path=ckpt_path)
        return trainer

    def train(self, module: Probe, loader: Any = None, **flags: Any) -> Any:
        """As ``fit``, followed by ``expect_trained``."""
        trainer = self.fit(module, loader, **flags)
        self.expect_trained(module)
        return trainer

    def gather(self, value: Any) -> list[Any]:
        values: list[Any] = [None] * self.count
        dist.all_gather_object(values, value)
        return values

    def expect_same(self, value: Any, what: str) -> None:
        """Fail the case unless ``value``, of numbers or tensors, is the same on all ranks."""
        first, *others = self.gather(value)
        for other in others:
            expect_close(other, first, f"the ranks differ in {what}")

    def expect_trained(self, module: Probe) -> None:
        """Fail the case unless all ranks hold the same finite model, and its loss has fallen."""
        parameters = {name: parameter.detach() for name, parameter in module.named_parameters()}
        self.expect_same(parameters, "their weights")
        self.expect_same(module.validated, "the models that they validated")
        self.expect_same(module.global_step, "their last step")
        are_finite = all(tensor.isfinite().all() for tensor in weights(module.net).values())
        expect(are_finite, "weights are not finite")
        loss = float(loss_of(module.net.eval(), torch.arange(ROWS)).detach())
        module.net.train()
        expect(loss < 0.8 * first_loss(), f"the loss went only from {first_loss():.3g} to {loss:.3g}")
