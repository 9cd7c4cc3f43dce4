"""The strategies, bound to ``pytorch_lightning``."""

from pytorch_lightning import strategies

from synclab.integrations.lightning.named import bind

globals().update(bind(strategies, __name__))
