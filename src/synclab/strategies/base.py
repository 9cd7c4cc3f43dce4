"""What all engines share: a route, a codec, hooks, and per-rank state in checkpoints."""

import inspect
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from synclab import codecs, routes
from synclab._checks import unknown
from synclab.routes.base import Place
from synclab.strategies.replicas import copied_to

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule, Trainer
    from pytorch_lightning.strategies import DDPStrategy as StrategyBase
else:
    StrategyBase = object

CHECKPOINT_KEY = "synclab"
CHECKPOINT_VERSION = 1
_HOOK_ARGUMENTS = {"ddp_comm_hook", "ddp_comm_state", "ddp_comm_wrapper", "model_averaging_period"}


def register(registry: Any, **strategies: type) -> None:
    for name, strategy in strategies.items():
        registry.register(name, strategy, description=str(strategy.__doc__).splitlines()[0], override=True)


class EngineHooks:
    """Calls the strategy at the points where Lightning does not, ahead of the user's callbacks."""

    def on_train_batch_end(self, trainer: Any, _module: Any, _outputs: Any, _batch: Any, index: int) -> None:
        trainer.strategy._after_batch(index)

    def on_train_epoch_end(self, trainer: Any, _module: Any) -> None:
        trainer.strategy._after_epoch()

    def on_validation_start(self, trainer: Any, _module: Any) -> None:
        trainer.strategy._before_validation()

    def on_train_end(self, trainer: Any, _module: Any) -> None:
        trainer.strategy._after_training()


class Engine(StrategyBase):
    _engine_name: str
    """Marks this engine's state in a checkpoint."""
    _callback_type: type[Any]
    """``EngineHooks``, as a callback of the Lightning namespace in use."""
    _optimizers_differ = False

    def __init__(
        self, *, route: str | routes.Route, codec: str | codecs.Codec | None, **ddp_arguments: Any
    ) -> None:
        self._check_arguments(ddp_arguments)
        self._route = routes.resolve(route)
        self._logged_step = 0
        self._codec = codecs.resolve(codec)
        self._route_timeout = ddp_arguments.get("timeout")
        super().__init__(**ddp_arguments)

    @property
    def _module(self) -> "LightningModule":
        assert self.lightning_module is not None
        return self.lightning_module

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._route.connect(Place(self.root_device, self.node_rank, self._route_timeout))
            if self._codec is not None:
                self._codec.load_state_dict({})
        super().setup(trainer)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._logged_step = self._module.global_step
        counts = self._from_all_ranks(self._module.trainer.num_training_batches)
        if len(set(counts)) > 1:
            raise RuntimeError(
                f"The ranks hold different numbers of training batches ({counts}), so some would wait "
                "for ever. Give them equal shards (DistributedSampler does), or set "
                f"Trainer(limit_train_batches={min(counts)})."
            )

    def teardown(self) -> None:
        super().teardown()
        self._route.close()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: Any, storage_options: Any | None = None
    ) -> None:
        if "optimizer_states" in checkpoint and self._ranks_can_meet():
            ranks = self._to_rank_zero(copied_to("cpu", self._rank_state()))
            checkpoint[CHECKPOINT_KEY] = {
                "version": CHECKPOINT_VERSION,
                "engine": self._engine_name,
                "shared": copied_to("cpu", self._shared_state()) if self.is_global_zero else None,
                "ranks": ranks,
            }
        super().save_checkpoint(checkpoint, filepath, storage_options)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        super().load_optimizer_state_dict(checkpoint)
        saved = checkpoint.get(CHECKPOINT_KEY)
        if saved is not None and saved["version"] > CHECKPOINT_VERSION:
            raise RuntimeError(
                f"This checkpoint has synclab format {saved['version']}, and this synclab reads up to "
                f"{CHECKPOINT_VERSION}. Upgrade synclab."
            )
        if saved is None or saved["engine"] != self._engine_name:
            cause = f"holds no state of {type(self).__name__}"
        elif len(saved["ranks"]) != self.world_size:
            cause = f"was saved by {len(saved['ranks'])} ranks, not {self.world_size}"
        else:
            # A rank that was lost before the checkpoint takes up rank 0's state.
            self._load_state(saved["shared"], saved["ranks"][self.global_rank] or saved["ranks"][0])
            return
        if self.is_global_zero:
            warnings.warn(
                f"The checkpoint {cause}. All ranks resume from its weights and optimiser state; "
                "codec errors, outer momentum, shares and the place in the round start afresh.",
                stacklevel=2,
            )

    def _install_hooks(self, trainer: Any) -> None:
        others = [callback for callback in trainer.callbacks if not isinstance(callback, EngineHooks)]
        trainer.callbacks = [self._callback_type(), *others]

    def _after_batch(self, index: int) -> None:
        pass

    def _after_epoch(self) -> None:
        pass

    def _before_validation(self) -> None:
        pass

    def _after_training(self) -> None:
        pass

    def _metrics(self, steps: int) -> dict[str, float]:
        """What rank 0 logs about the last ``steps``."""
        return {}

    def _log_if_due(self) -> None:
        trainer: Any = self._module.trainer
        steps, every = trainer.global_step - self._logged_step, trainer.log_every_n_steps
        if self.is_global_zero and trainer.loggers and 0 < every <= steps:
            self._logged_step = trainer.global_step
            self._log(self._metrics(steps))

    def _log(self, metrics: dict[str, float]) -> None:
        if metrics and self.is_global_zero:
            for logger in self._module.trainer.loggers:
                logger.log_metrics(metrics, step=self._module.global_step - 1)

    def _shared_state(self) -> dict[str, Any]:
        """State that is the same on all ranks, and so is stored once."""
        return {}

    def _rank_state(self) -> dict[str, Any]:
        codec = {} if self._codec is None else self._codec.state_dict()
        # Rank 0's optimisers are where Lightning keeps them.
        optimizers = self.optimizers if self._optimizers_differ and not self.is_global_zero else []
        return {
            "route": self._route.state_dict(),
            "codec": codec,
            "optimizers": [self.optimizer_state(each) for each in optimizers],
        }

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        self._route.load_state_dict(own["route"])
        if self._codec is not None:
            self._codec.load_state_dict(own["codec"])
        for optimizer, state in zip(self.optimizers, own.get("optimizers", ()), strict=False):
            optimizer.load_state_dict(state)

    def _ranks_can_meet(self) -> bool:
        # After an exception the other ranks may be anywhere, or gone.
        return dist.is_initialized() and not self._module.trainer.interrupted

    def _from_all_ranks(self, value: Any) -> list[Any]:
        values: list[Any] = [None] * self.world_size
        dist.all_gather_object(values, value)
        return values

    def _to_rank_zero(self, value: Any) -> list[Any] | None:
        values: list[Any] | None = [None] * self.world_size if self.is_global_zero else None
        dist.gather_object(value, values)
        return values

    def _refuse_dataloader_iter(self) -> None:
        if "dataloader_iter" in inspect.signature(self._module.training_step).parameters:
            raise ValueError(
                f"{type(self).__name__} hands out the batches, so training_step cannot take dataloader_iter. "
                "Let it take a batch."
            )

    def _check_arguments(self, arguments: dict[str, Any]) -> None:
        """DDPStrategy takes any keyword and fails only in ``fit``, or never where nothing is wrapped."""
        for name in _HOOK_ARGUMENTS.intersection(arguments):
            if arguments[name] is not None:
                raise ValueError(
                    f"{type(self).__name__} does its own synchronising and cannot take {name}. "
                    "Use codec= to compress."
                )
        known = {
            parameter.name
            for owner in (*type(self).__mro__, DistributedDataParallel)
            for parameter in inspect.signature(owner.__init__).parameters.values()  # type: ignore[misc]
            if parameter.default is not parameter.empty
        }
        for name in arguments.keys() - known:
            raise TypeError(unknown(f"{type(self).__name__} argument", name, known - _HOOK_ARGUMENTS))
