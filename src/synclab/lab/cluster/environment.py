"""Tells Lightning that the ranks exist already, and who they are."""

from pytorch_lightning.plugins.environments import ClusterEnvironment

from synclab.lab.cluster.rank_context import RankContext


class RankEnvironment(ClusterEnvironment):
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
        """Lightning's arithmetic assumes equal nodes, so it is ignored."""

    def set_global_rank(self, rank: int) -> None:
        """As for the world size."""
