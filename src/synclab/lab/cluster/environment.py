"""Tells Lightning that the laboratory's launcher has started the ranks, so that it starts none itself."""

from pytorch_lightning.plugins.environments import ClusterEnvironment

from synclab.lab.cluster.rank_context import RankContext


class RankEnvironment(ClusterEnvironment):
    """A Lightning cluster environment that reads the rank, node and addresses from a ``RankContext``."""

    def __init__(self, context: RankContext) -> None:
        self._worker = context.worker
        self._size = len(context.cluster.workers)
        self._main_address, self._main_port = context.main

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return self._main_address

    @property
    def main_port(self) -> int:
        return self._main_port

    @staticmethod
    def detect() -> bool:
        return False

    def world_size(self) -> int:
        return self._size

    def global_rank(self) -> int:
        return self._worker.rank

    def local_rank(self) -> int:
        return self._worker.local_rank

    def node_rank(self) -> int:
        return self._worker.node

    def set_world_size(self, size: int) -> None:
        """Ignore the world size that Lightning computes, since it assumes equal nodes."""

    def set_global_rank(self, rank: int) -> None:
        """Ignore the rank that Lightning computes, since it assumes equal nodes."""
