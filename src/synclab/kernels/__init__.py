"""GPU kernels and their PyTorch equivalents: a convolution, CUDA graphs, and fused passes for codecs.

``Conv2d`` and ``GraphedStep`` are public. The ``*_triton`` modules need Triton, so they are imported only
once a tensor can use them.
"""

from synclab.kernels.conv import Conv2d
from synclab.kernels.graph import GraphedStep

__all__ = ["Conv2d", "GraphedStep"]
