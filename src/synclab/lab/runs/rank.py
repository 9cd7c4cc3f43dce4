"""The program of each rank of a run, which the launcher in ``train`` starts."""

from pathlib import Path

from pytorch_lightning import LightningDataModule

from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.rank_context import LOOPBACK, RankContext
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.fitting import fit
from synclab.lab.runs.news import record_news
from synclab.lab.runs.recorder import Recorder
from synclab.lab.runs.trace import Trace


def train_rank(spec: RunSpec, data: LightningDataModule, scratch: Path, context: RankContext) -> Trace:
    """Fit the task under the run's strategy, and return what this rank recorded."""
    recorder = Recorder(spec, context, scratch)
    strategy = spec.strategy_config(LOOPBACK if spec.timing == "predicted" else None)
    if spec.elastic:
        record_news(scratch, context.worker.rank)
    if strategy is not None and context.coordinator is not None:
        strategy["coordinator"] = context.coordinator
    module = fit(
        spec,
        data,
        scratch,
        strategy,
        recorder.begin_fit,
        accelerator="cuda" if context.cluster.accelerator == "gpu" else "cpu",
        devices=context.cluster.devices[context.worker.node],
        num_nodes=context.cluster.nodes,
        plugins=[RankEnvironment(context)],
        default_root_dir=scratch,
        callbacks=recorder.callbacks,
    )
    if not recorder.has_trained:
        raise RuntimeError("the task gave this rank no training batch")
    recorder.end_fit(module)
    return recorder.trace
