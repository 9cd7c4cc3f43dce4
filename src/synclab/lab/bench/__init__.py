"""``synclab bench``: times routes, codecs and kernels against PyTorch's own and against their bounds."""
