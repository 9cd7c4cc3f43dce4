"""The keyword arguments of the named strategies, as types that editors complete and mypy checks.

Python's typing cannot join an algorithm's keywords with those of ``DDPStrategy``, so their names and types
are repeated here. Defaults and descriptions stay with the algorithms alone. tests/integrations/test_typing.py
fails when the two differ.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal, TypedDict

import torch

from synclab.codecs import Codec
from synclab.integrations.aliases import Batch
from synclab.routes import Route


class DDPArguments(TypedDict, total=False):
    """The arguments that a strategy passes on to ``DDPStrategy``, and that to ``DistributedDataParallel``."""

    # Each Lightning package has its own classes for these four.
    accelerator: object
    cluster_environment: object
    checkpoint_io: object
    precision_plugin: object

    parallel_devices: list[torch.device] | None
    process_group_backend: str | None
    timeout: timedelta | None
    start_method: Literal["popen", "spawn", "fork", "forkserver"]

    batched_grad_copy: bool
    broadcast_buffers: bool | None
    bucket_cap_mb: float | None
    bucket_cap_mb_list: list[int] | None
    check_reduction: bool
    delay_all_reduce_named_params: list[tuple[str, torch.nn.Parameter]] | None
    dim: int
    find_unused_parameters: bool
    forward_sync_buffers: bool | None
    gradient_as_bucket_view: bool
    lazy_bucket_allocation: bool
    mixed_precision: object
    param_to_hook_all_reduce: torch.nn.Parameter | None
    skip_all_reduce_unused_params: bool
    static_graph: bool


class _ServerlessArguments(DDPArguments, total=False):
    """The arguments of every algorithm that has no server."""

    elastic: bool
    coordinator: str | None
    own_data: bool


class AutoArguments(_ServerlessArguments, total=False):
    """The keywords of ``AutoStrategy``."""

    lossy: bool
    max_batch_size: int | Sequence[int] | None
    reduction: Literal["mean", "sum"] | None


class GradientSyncArguments(_ServerlessArguments, total=False):
    """The keywords of ``GradientSyncStrategy``."""

    route: str | Route
    codec: str | Codec | None


class BMLArguments(_ServerlessArguments, total=False):
    """The keywords of ``BMLStrategy``."""

    interfaces: Sequence[str]
    codec: str | Codec | None


class BatchOrchestrationArguments(GradientSyncArguments, total=False):
    """The keywords of ``BatchOrchestrationStrategy``."""

    max_batch_size: int | Sequence[int] | None
    batch_weight: Callable[[Batch], float | torch.Tensor] | None
    reduction: Literal["mean", "sum"] | None


class _RoundArguments(_ServerlessArguments, total=False):
    """The arguments that model averaging shares with its variants."""

    outer_lr: float
    outer_momentum: float
    warmup_steps: int
    overlap: bool
    balance: Literal["batch", "steps"] | None
    max_batch_size: int | Sequence[int] | None
    offload: bool
    route: str | Route
    codec: str | Codec | None


class ModelAveragingArguments(_RoundArguments, total=False):
    """The keywords of ``ModelAveragingStrategy`` and ``LocalSGDStrategy``."""

    every: int | Literal["epoch", "end"]


class DiLoCoArguments(_RoundArguments, total=False):
    """The keywords of ``DiLoCoStrategy``."""

    every: int


class SparseLoCoArguments(ModelAveragingArguments, total=False):
    """The keywords of ``SparseLoCoStrategy``."""

    density: float
    error_decay: float
    dense_means: bool


class PartialAveragingArguments(_ServerlessArguments, total=False):
    """The keywords of ``PartialAveragingStrategy``."""

    every: float | None
    bits: int | None
    accelerate: bool
    offload: bool
    balance: Literal["batch"] | None
    max_batch_size: int | Sequence[int] | None
    route: str | Route


class _ServerArguments(DDPArguments, total=False):
    """The arguments of every algorithm that has a server."""

    patience: float
    dedicated_node: bool
    own_data: bool


class MeanFusionArguments(_ServerArguments, total=False):
    """The keywords of ``MeanFusionStrategy``."""

    sample_rate: float
    sampling: Literal["random", "in_turn"]
    fusion: Literal["mean", "delta"]
    max_staleness: int | None
    outer_lr: float
    outer_momentum: float
    codec: str | Codec | None


class BackupWorkersArguments(_ServerArguments, total=False):
    """The keywords of ``BackupWorkersStrategy``."""

    backups: int
