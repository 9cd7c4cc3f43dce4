# my_routes.py
from synclab.routes import Ring, plans


class Backwards(Ring):
    """A ring that turns the other way, at a ring's costs."""

    def lanes(self, node, nodes):
        def turned(stages):
            return [stage.reversed() for stage in reversed(stages)]

        ring = plans.ring(node, nodes)
        return [plans.Plan(ring.owners, reduce=turned(ring.gather), gather=turned(ring.reduce))]
