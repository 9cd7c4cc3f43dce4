# my_codecs.py
import torch

from synclab.codecs import Codec


class Rounded(Codec):
    """Sends bfloat16, and keeps what the rounding lost."""

    def exchange(self, values, error, layout, route):
        sent = error.add_(values).to(torch.bfloat16)
        error.sub_(sent)
        route.sum(sent)
        values.copy_(sent).div_(route.workers)

    def cost(self, layout, route, workers):
        return route.sum_cost(2 * layout.count, workers)
