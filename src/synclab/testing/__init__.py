"""The contract suite: what every strategy, codec and route must do, checked between real processes."""

from synclab.testing.suite import Outcome, Report, check

__all__ = ["Outcome", "Report", "check"]
