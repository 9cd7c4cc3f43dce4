"""The roll call of an elastic group, whose exchanges notice by themselves who does not come."""

from synclab.groups.base import ReplicaGroup


class ElasticRollCall:
    def __init__(self, group: ReplicaGroup) -> None:
        self._group = group

    def count_steps(self, steps: object) -> None:
        """There is no store in which to ask the other ranks."""

    def meet(self, call: str, advice: str) -> None:
        self._group.exchange(lambda: None, call=call)

    def note_position(self) -> None:
        pass

    def close(self) -> None:
        pass
