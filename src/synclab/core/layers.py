"""Finds the kinds of layer that limit what an algorithm may do."""

from torch import nn

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def sparse_layers(module: nn.Module) -> list[str]:
    """The names of the trained embeddings that have sparse gradients."""
    return [
        name
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag) and layer.sparse and layer.weight.requires_grad
    ]


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, _NORMS) for layer in module.modules())
