"""The elastic counterpart of ``groups/roll_call.py``: a barrier that notices ranks that are out of step."""

from synclab.groups.base import ReplicaGroup


class ElasticRollCall:
    """A roll call that is only an empty exchange, since ``Lockstep`` checks every exchange anyway."""

    def __init__(self, group: ReplicaGroup) -> None:
        self._group = group

    def count_steps(self, steps: object) -> None:
        """Return None: an elastic job has no store through which to ask for the others' step counts."""

    def barrier(self, call: str, advice: str) -> None:
        """Wait until all ranks have reached ``call``. ``Lockstep`` gives its own advice if they do not."""
        self._group.exchange(lambda: None, call=call)

    def note_position(self) -> None:
        """Do nothing: the heartbeats carry this rank's position."""

    def close(self) -> None:
        pass
