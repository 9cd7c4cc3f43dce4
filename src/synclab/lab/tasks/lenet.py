"""LeNet-5 as the CUDA-cluster paper trains it: a choice of local gradient, and a graphed online step."""

import warnings
from typing import Any

import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from synclab._checks import require, unknown
from synclab.kernels import Conv2d, GraphedStep
from synclab.kernels.conv import LOCAL_GRADIENTS
from synclab.lab.config.components import spec_of
from synclab.lab.tasks.classifiers import LeNet5


class LeNet(LeNet5):
    """``LeNet5``, with the same ``state_dict`` and the same initial weights for a seed.

    Args:
        local_gradient: ``"torch"`` for PyTorch's own, or ``"pull"`` or ``"push"``.
        graphed: On CUDA, replay the step of each batch of one pattern from a CUDA graph. Other batches,
            and all on a CPU, run eagerly. So do all, with a warning, where the Trainer needs the gradients.
    """

    def __init__(
        self, optimizer: str = "adam", lr: float = 1e-3, local_gradient: str = "torch", graphed: bool = False
    ) -> None:
        choices = ("torch", *LOCAL_GRADIENTS)
        if local_gradient not in choices:
            raise ValueError(unknown("local_gradient", local_gradient, choices))
        require(isinstance(graphed, bool), "graphed", graphed, "true or false")
        super().__init__(optimizer, lr)
        self._graphed = graphed
        self._online_step: GraphedStep | None = None
        for name, layer in list(self.network.named_children()):
            if isinstance(layer, nn.Conv2d) and local_gradient != "torch":
                self.network.add_module(name, _with_local_gradient(layer, local_gradient))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(self(images), labels)

    def graphed_step(self, optimizer: torch.optim.Optimizer) -> GraphedStep:
        """A whole training step, with this optimiser, that is replayed from a CUDA graph."""
        for group in optimizer.param_groups:
            # Fused Adam counts its steps on the device in any case; this only permits the capture.
            if "capturable" in group:
                group["capturable"] = True
        return GraphedStep(self.loss, optimizer)

    def on_train_start(self) -> None:
        self._online_step = None
        if not self._graphed or self.device.type != "cuda":
            return
        if reason := self._eager_reason():
            warnings.warn(f"The step runs eagerly, since a graphed one {reason}.", stacklevel=2)
        else:
            self._online_step = self.graphed_step(self.trainer.optimizers[0])

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        if self._online_step is not None and len(batch[0]) == 1:
            return self._online_step(*batch)
        return self.loss(*batch)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        # A graphed step is complete already. Lightning's own update then finds no gradient and changes
        # nothing, but it advances global_step and calls the hooks.
        if loss.requires_grad:
            super().backward(loss, *args, **kwargs)

    def on_train_end(self) -> None:
        self._online_step = None

    def _eager_reason(self) -> str | None:
        """Why this trainer cannot use a graphed step, or None if it can."""
        trainer = self.trainer
        stated = spec_of(trainer.strategy)
        if not isinstance(trainer.strategy, SingleDeviceStrategy) and not (
            stated and stated.engine in ("round", "partial")
        ):
            return "needs model averaging or a single device"
        if not str(trainer.precision).endswith("-true"):
            return "cannot use mixed precision"
        if trainer.accumulate_grad_batches > 1 or trainer.gradient_clip_val:
            return "cannot accumulate or clip gradients"
        return None


def _with_local_gradient(layer: nn.Conv2d, local_gradient: str) -> Conv2d:
    """synclab's convolution in place of PyTorch's ``layer``, with the same parameters."""
    # On the meta device it draws no random numbers, so whatever is drawn next is as for LeNet5.
    shape: Any = layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding
    ours = Conv2d(*shape, device="meta", local_gradient=local_gradient)  # type: ignore[misc]
    ours.weight = layer.weight
    ours.bias = layer.bias
    return ours
