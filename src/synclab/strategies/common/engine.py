"""What all engines share: a route, a codec, hooks, and per-rank state in checkpoints."""

import inspect
import math
import uuid
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from synclab import codecs, routes
from synclab._checks import unknown
from synclab.routes.base import Place
from synclab.strategies.common import preflight
from synclab.strategies.common.dice import dice
from synclab.strategies.common.replicas import copied_to, gathered, host_group
from synclab.strategies.common.resuming import Resuming
from synclab.strategies.common.stream_ends import StreamEnds

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule, Trainer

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

    def on_train_epoch_start(self, trainer: Any, _module: Any) -> None:
        if trainer.reload_dataloaders_every_n_epochs:
            trainer.strategy._compare_batch_counts()

    def on_train_epoch_end(self, trainer: Any, _module: Any) -> None:
        if trainer.strategy._stream_ends is not None:
            trainer.strategy._stream_ends.end_epoch(trainer.current_epoch)
        trainer.strategy._after_epoch()

    def on_validation_start(self, trainer: Any, _module: Any) -> None:
        trainer.strategy._before_validation()

    def on_train_end(self, trainer: Any, _module: Any) -> None:
        trainer.strategy._after_training()


class Engine(Resuming):
    _engine_name: str
    """Marks this engine's state in a checkpoint."""
    _callback_type: type[Any]
    """``EngineHooks``, as a callback of the Lightning namespace in use."""
    _optimizers_differ = False
    _stream_ends: StreamEnds | None = None
    _given: dict[str, Any]

    def __new__(cls, *_: Any, **arguments: Any) -> Self:
        """Notes the arguments, so that those of any subclass are compared between the ranks."""
        strategy = super().__new__(cls)
        strategy._given = arguments
        return strategy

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

    @property
    def _needs_equal_streams(self) -> bool:
        return True

    @property
    def _starts_in_step(self) -> bool:
        return not self._optimizers_differ

    def setup_environment(self) -> None:
        super().setup_environment()
        trainer = self._module.trainer
        if trainer.state.fn == "fit":
            given = self._given | {"route": self._route, "codec": self._codec}
            facts = preflight.of_strategy(type(self), given) | preflight.of_trainer(trainer)
            self._compare("settings", facts, "Start every rank with the same script and arguments.")

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._compare("models", preflight.of_model(self._module), "Build the same model on every rank.")
            self._install_hooks(trainer)
            self._route.connect(Place(self.root_device, self.node_rank, self._route_timeout))
            if self._codec is not None:
                self._codec.load_state_dict({})
        super().setup(trainer)
        if trainer.state.fn == "fit" and self._starts_in_step:
            advice = "The replicas would drift apart. Scale a rate by trainer.world_size, not by num_devices."
            self._compare("optimisers", preflight.of_optimizers(self.optimizers), advice)

    def on_train_start(self) -> None:
        super().on_train_start()
        self._logged_step = self._module.global_step
        self._compare_batch_counts()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        if self._stream_ends is not None:
            trainer = self._module.trainer
            self._stream_ends.reach(trainer.current_epoch, batch_idx + 1, last=trainer.is_last_batch)

    def teardown(self) -> None:
        self._stream_ends = None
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
            # A rank that was lost before the checkpoint takes up rank 0's state, but not its dice.
            own = saved["ranks"][self.global_rank] or {**saved["ranks"][0], "dice": None}
            self._load_state(saved["shared"], own)
            return
        if self.is_global_zero:
            warnings.warn(
                f"The checkpoint {cause}. All ranks resume from its weights and optimiser state; "
                "codec errors, outer momentum, shares and the place in the round start afresh.",
                stacklevel=2,
            )

    def _compare(self, what: str, facts: preflight.Facts, advice: str) -> None:
        preflight.require_equal(what, self._from_all_ranks(facts), advice)

    def _compare_batch_counts(self) -> None:
        own = self._module.trainer.num_training_batches
        counts = [count for count in self._from_all_ranks(own) if count is not None]
        if len(set(counts)) > 1:
            raise RuntimeError(
                f"The ranks hold different numbers of training batches ({counts}), so some would wait "
                "for ever. Give them equal shards (DistributedSampler does), or set "
                f"Trainer(limit_train_batches={min(counts)})."
            )
        self._stream_ends = None
        if math.isinf(own) and self._needs_equal_streams and self.world_size > 1:
            name = self.broadcast(f"synclab/{uuid.uuid4().hex}")
            self._stream_ends = StreamEnds(name, self._route_timeout or dist.default_pg_timeout)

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

    def _agreed_values(self) -> dict[Tensor, Tensor]:
        """On rank 0: the cluster's values of those tensors in which the module holds this rank's own."""
        return {}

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
            "codec_name": type(self._codec).__name__,
            "precision": self.precision_plugin.state_dict(),
            "dice": dice(self.root_device),
            "optimizers": [self.optimizer_state(each) for each in optimizers],
        }

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        self._route.load_state_dict(own["route"])
        self._resumed_dice = own.get("dice")
        if own.get("precision"):
            self.precision_plugin.load_state_dict(own["precision"])
        name = type(self._codec).__name__
        if own.get("codec_name", name) != name:
            if own["codec"] and self.is_global_zero:
                warnings.warn(
                    f"The checkpoint was saved with the codec {own['codec_name']}, whose errors are dropped.",
                    stacklevel=2,
                )
        elif self._codec is not None:
            self._codec.load_state_dict(own["codec"])
        for optimizer, state in zip(self.optimizers, own.get("optimizers", ()), strict=False):
            optimizer.load_state_dict(state)

    def _ranks_can_meet(self) -> bool:
        # After an exception the other ranks may be anywhere, or gone.
        return dist.is_initialized() and not self._module.trainer.interrupted

    def _from_all_ranks(self, value: Any) -> list[Any]:
        return gathered(value)

    def _to_rank_zero(self, value: Any) -> list[Any] | None:
        values: list[Any] | None = [None] * self.world_size if self.is_global_zero else None
        with host_group() as group:
            dist.gather_object(value, values, group=group)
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
