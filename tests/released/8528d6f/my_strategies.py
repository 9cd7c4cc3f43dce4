# my_strategies.py
import synclab


class SlowLink(synclab.ModelAveragingStrategy):
    def __init__(self, *, every=8, **ddp_arguments):
        super().__init__(every=every, outer_momentum=0.5, codec="int4", **ddp_arguments)
