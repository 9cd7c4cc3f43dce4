"""``synclab bench``: routes, codecs and kernels beside PyTorch's own and their bounds."""
