"""A convolution whose local gradient is pushed or pulled, and a training step in a CUDA graph.

The ``*_triton`` modules need Triton, so they are imported only once a tensor can use them.
"""

from synclab.kernels.conv import Conv2d
from synclab.kernels.graph import GraphedStep

__all__ = ["Conv2d", "GraphedStep"]
