"""The codecs, which compress the gradients or pseudo-gradients that an algorithm sends.

Each keeps what it did not send, its *error*, and adds it to the next exchange. ``base`` has the interfaces.
"""

import pkgutil
from importlib import import_module

from synclab._checks import unknown
from synclab.codecs.base import Codec, Gathered, Layout, Requantised
from synclab.codecs.cast import BF16, FP16
from synclab.codecs.int4 import Int4
from synclab.codecs.int8 import Int8
from synclab.codecs.powersgd import PowerSGD
from synclab.codecs.sparse import QuantisedTopK
from synclab.codecs.topk import TopK

__all__ = [
    "BF16",
    "FP16",
    "Codec",
    "Gathered",
    "Int4",
    "Int8",
    "Layout",
    "PowerSGD",
    "QuantisedTopK",
    "Requantised",
    "TopK",
]

# Importing a module registers its codecs' names, so a new file in this folder needs no other edit.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def resolve(codec: str | Codec | None) -> Codec | None:
    """The codec that an algorithm's ``codec`` argument stands for: a new one if it is a name."""
    if codec is None or isinstance(codec, Codec):
        return codec
    if not isinstance(codec, str) or codec not in Codec.by_name:
        raise ValueError(unknown("codec", codec, Codec.by_name))
    return Codec.by_name[codec]()
