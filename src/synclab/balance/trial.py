"""The trial that tells whether a loss allows unequal batches.

It runs the user's training step on a batch, whole and in two parts, which are unequal if its size allows.
If the parts' gradients add up to the whole's, as a mean or as a sum, it does not matter how the global batch
is split.
``synclab.core.cut_check`` decides when to run it.
"""

import io
import warnings
from collections.abc import Callable, Hashable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

import torch
from torch import Tensor, nn

from synclab._tensors import as_real
from synclab._upstream import OperatorMode, arguments_by_name, next_autograd_number, written_by
from synclab.balance.loaders import Batch
from synclab.balance.loss_graph import autograd_numbers_in, traits_of
from synclab.balance.snapshot import Snapshot

Reduction = Literal["mean", "sum"]
LossOf = Callable[[Batch], Tensor | None]
"""Computes the training loss of a batch as the loader gave it, without logging anything."""
FAILS = "Training fails"
"""The first words of every reason that quotes an error."""
GATHERS = "The training step calls a collective, such as all_gather, so it depends on the ranks' batches."
NO_LABEL = -100
"""The label that PyTorch's losses leave out of their mean by default."""
COUNT_PER_SAMPLE = 1 + 2**-10
"""Where synclab hands the loss a divisor, a trial's is this for each sample: unlike any real count."""
# For each dtype in the step, the relative error of the gradient that rounding alone can cause.
_TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 5e-3, torch.float32: 1e-4}
# About this many values of each parameter's gradient are compared.
_SAMPLED_VALUES = 4093
# The loss scale that keeps fp16 gradients from underflowing.
_FP16_SCALE = 128.0
# ATen's operators that take a mean over the labels that are not ignored.
_LOSSES_OVER_LABELS = ("nll_loss_forward", "nll_loss2d_forward")
# ATen's number for reduction="mean", and the endings of the operators whose default that is.
_MEAN_REDUCTION = 1
_MEAN_LOSSES = "mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy", "with_logits"
# A trial makes random numbers constant, so rejection sampling would never end without this limit.
_MOST_DRAWS = 20_000


@dataclass(frozen=True)
class Verdict:
    """A trial's result: how the loss adds up its samples, or else the ``reason`` against unequal batches."""

    reduction: Reduction | None = None
    """None if the gradient depends on how the batch is split, or may."""
    reason: str = ""
    fatal: bool = False
    """Whether the step cannot even run on unequal batches."""

    @classmethod
    def of_error(cls, error: Exception, when: str, *, fatal: bool) -> "Verdict":
        cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:200]
        return cls(reason=f"{FAILS} {when} ({cause}).", fatal=fatal)


class CallsCollective(Exception):
    """Stops a trial before the training step calls a collective, in which no other rank would take part."""


class CannotTry(Exception):
    """Raised by a ``LossOf`` that cannot run the training step. Its argument is the reason."""


class _UpdatesState(Exception):
    """The training step changes a parameter or a buffer itself. Its argument is that tensor's name."""


@dataclass
class Trial:
    """Runs trials of a module's loss. It restores the module, and the caller the random generators."""

    module: nn.Module
    loss_of: LossOf
    labels_are_uneven: bool = False
    """Whether samples have been seen that differ in their number of ignored labels."""
    traits: set[Hashable] = field(default_factory=set)
    """The ``traits_of`` all the losses that it has computed."""
    passed_on: tuple[type[Exception], ...] = ()
    """The errors that say nothing of the loss, and so are raised as they are."""

    def run(self, load: Callable[[slice], Batch], count: int) -> Verdict:
        """Try the loss on ``count`` samples. ``load`` makes a batch of a slice of them."""
        before = Snapshot(self.module, deep=True)
        first = max(count // 3, min(2, count // 2))
        parameters = {name: (tensor, tensor.data) for name, tensor in self.module.named_parameters()}
        state = {
            name: tensor.clone() for name, tensor in self.module.named_buffers() if tensor.is_floating_point()
        }
        mode = _TrialMode(self.module)
        gradients = []
        means = []
        try:
            with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
                for start, stop in ((0, count), (0, first), (first, count)):
                    gradients.append(self._gradient(load, slice(start, stop), mode))
                    means.append(list(mode.means.values()))
                    if len(gradients) == 1:
                        self._require_unchanged(
                            state | {name: data for name, (_, data) in parameters.items()}
                        )
                        # Not between the two parts: state that is carried from batch to batch must show.
                        before.restore()
        except self.passed_on:
            raise
        except CallsCollective:
            return Verdict(reason=GATHERS, fatal=True)
        except CannotTry as reason:
            return Verdict(reason=str(reason))
        except _UpdatesState as update:
            return Verdict(reason=f"The training step updates {update} itself.")
        except Exception as error:
            return Verdict.of_error(error, f"in a trial on {stop - start} samples", fatal=bool(gradients))
        finally:
            before.restore()
            for parameter, data in parameters.values():
                if parameter.data_ptr() != data.data_ptr():
                    parameter.data = data
        is_proportional = all(
            _is_proportional(sizes, (count, first, count - first)) for sizes in zip(*means, strict=False)
        )
        if mode.divides_by_count or not is_proportional or (self.labels_are_uneven and mode.averages_labels):
            return Verdict(reason="The loss is a mean over a count that the data decides, such as of tokens.")
        return _compare(gradients, first / count, mode.dtypes)

    def _require_unchanged(self, before: dict[str, Tensor]) -> None:
        """Raise ``_UpdatesState`` if a parameter or a buffer differs from its value in ``before``."""
        for name, tensor in (*self.module.named_parameters(), *self.module.named_buffers()):
            earlier = before.get(name, tensor)
            if tensor.data_ptr() != earlier.data_ptr() and not torch.equal(tensor, earlier):
                raise _UpdatesState(name)

    def _gradient(self, load: Callable[[slice], Batch], part: slice, mode: "_TrialMode") -> Tensor:
        """A flat sample of the gradient of the loss on the samples ``part``."""
        trained = [tensor for tensor in self.module.parameters() if tensor.requires_grad]
        mode.means = {}
        mode.given_count = (part.stop - part.start) * COUNT_PER_SAMPLE
        with torch.compiler.set_stance("force_eager"), torch.enable_grad():
            with mode:
                loss = self.loss_of(load(part))
            if loss is None:
                raise ValueError("it returns no loss")
            self.traits |= traits_of(loss)
            mode.keep_only(autograd_numbers_in(loss))
            scale = _FP16_SCALE if torch.float16 in mode.dtypes else 1.0
            with mode:
                gradients = torch.autograd.grad(loss * scale, trained, allow_unused=True)
        values = []
        for parameter, gradient in zip(trained, gradients, strict=True):
            flat = as_real(torch.zeros_like(parameter) if gradient is None else gradient.to_dense())
            # An odd stride, so that the sample has values of every column.
            values.append(flat.flatten()[:: flat.numel() // _SAMPLED_VALUES | 1].double().cpu())
        return torch.cat(values)


def _is_proportional(sizes: tuple[int, ...], samples: tuple[int, ...]) -> bool:
    """Whether a mean's ``sizes`` in the three passes are constant, or proportional to their ``samples``."""
    return len(set(sizes)) == 1 or len(set(map(Fraction, sizes, samples))) == 1


def _compare(gradients: list[Tensor], share: float, dtypes: set[torch.dtype]) -> Verdict:
    """Judge the gradients of the whole batch and its two parts. The first has ``share`` of the samples."""
    whole, left, right = gradients
    tolerance = max(_TOLERANCES.get(dtype, 0.0) for dtype in (torch.float32, *dtypes))
    if not (whole.isfinite().all() and whole.any()):
        return Verdict(reason="A trial of the loss gave a gradient that is zero or not finite.")
    weights: dict[Reduction, tuple[float, float]] = {"mean": (share, 1 - share), "sum": (1, 1)}
    errors = {
        name: float(
            (left_weight * left + right_weight * right - whole).norm()
            / (left_weight * left.norm() + right_weight * right.norm())
        )
        for name, (left_weight, right_weight) in weights.items()
    }
    best = min(errors, key=errors.__getitem__)
    if errors[best] < tolerance:
        return Verdict(best)
    return Verdict(
        reason=f"The loss is no mean or sum over samples: a cut changed its gradient by {errors[best]:.2%}."
    )


class _TrialMode(OperatorMode):
    """Intercepts every ATen operator of a trial.

    - It turns dropout off and makes other random operators constant, so that chance looks like no dependence.
    - It raises before what cannot be undone: a collective, or a write to a parameter.
    - It notes means and divisions whose divisor depends on the data, such as a count of tokens.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._parameters = {
            tensor.untyped_storage().data_ptr(): name for name, tensor in module.named_parameters()
        }
        self.means: dict[int, int] = {}
        """How many values each of a pass's means is over, by its autograd number."""
        self.labels = 0
        """The number of labels in the last mean that leaves out ignored ones."""
        self._means_of_labels: set[int] = set()
        self.averages_labels = False
        self.given_count = 0.0
        """The divisor that synclab itself hands to the loss in this pass."""
        self.dtypes: set[torch.dtype] = set()
        self._divisions: set[int] = set()
        """The autograd numbers of divisions by a count in the data."""
        self._draws = 0
        self.divides_by_count = False
        """Whether a loss is divided by a count in the data. Equal counts in this batch would hide that."""

    def keep_only(self, in_loss: set[int]) -> None:
        """Forget the operations outside the loss's graph, such as a model's own loss that the step drops."""
        self.means = {number: size for number, size in self.means.items() if number in in_loss}
        self.divides_by_count |= not self._divisions.isdisjoint(in_loss)
        self.averages_labels |= not self._means_of_labels.isdisjoint(in_loss)

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.__name__.partition(".")[0]
        given = arguments_by_name(operator, args, kwargs or {})
        if "c10d" in operator.namespace:
            raise CallsCollective
        if name == "_cudnn_init_dropout_state":
            return operator(*args, **kwargs or {})
        for tensor in written_by(operator, given):
            if not tensor.is_sparse and tensor.numel():
                parameter = self._parameters.get(tensor.untyped_storage().data_ptr())
                if parameter:
                    raise _UpdatesState(parameter)
        if torch.is_grad_enabled():
            self._note_mean(name, given)
            if _divides_by_count(name, given, (self.labels, self.given_count)):
                self._divisions.add(next_autograd_number() - 1)
        rates = given.keys() & ({"p"} if name == "native_dropout" else {"dropout", "dropout_p"})
        given |= dict.fromkeys(rates, 0.0)
        values = list(given.values())
        result = operator(*values[: len(args)], **dict(list(given.items())[len(args) :]))
        if not isinstance(result, Tensor):
            return result
        # TF32 has the significand of fp16.
        tf32 = result.is_cuda and result.dtype == torch.float32
        self.dtypes.add(torch.float16 if tf32 else result.dtype)
        if torch.Tag.nondeterministic_seeded in operator.tags and not rates and result.numel():
            self._draws += 1
            if self._draws > _MOST_DRAWS:
                raise CannotTry("The training step keeps drawing random numbers, perhaps until one suits it.")
            _make_constant(name, result, given)
        return result

    def _note_mean(self, name: str, given: dict[str, Any]) -> None:
        """If the operator ``name`` is a mean that will get a gradient, record how many values it is over."""
        is_mean = (
            given.get("reduction", _MEAN_REDUCTION if name.endswith(_MEAN_LOSSES) else None)
            == _MEAN_REDUCTION
        )
        is_mean |= name == "mean" and "dim" not in given
        if not (is_mean and getattr(given.get("self"), "requires_grad", False)):
            return
        number = next_autograd_number() - 1
        if name in _LOSSES_OVER_LABELS:
            self.labels = int((given["target"] != given["ignore_index"]).sum())
            self._means_of_labels.add(number)
        self.means[number] = self.labels if name in _LOSSES_OVER_LABELS else given["self"].numel()


def _divides_by_count(name: str, given: dict[str, Any], known: tuple[float, ...]) -> bool:
    """Whether the operator divides a loss by a number from the data, other than the ``known`` ones."""
    if name in _LOSSES_OVER_LABELS:
        return given["reduction"] == _MEAN_REDUCTION and (
            given["weight"] is not None or given["ignore_index"] != NO_LABEL
        )
    if name not in ("div", "div_") or not isinstance(given["other"], Tensor):
        return False
    divisor = given["other"]
    loss = given["self"]
    is_loss = isinstance(loss, Tensor) and loss.requires_grad and loss.numel() == 1
    # Label smoothing divides by the labels again, and those are counted apart.
    return is_loss and not divisor.requires_grad and float(divisor) not in known


def _make_constant(name: str, drawn: Tensor, given: dict[str, Any]) -> None:
    """Overwrite what the random operator ``name`` has drawn with fixed values.

    Those are a reversed order, the lowest integer, 1 for Bernoulli, and otherwise 0.5 whatever the range.
    """
    if name == "randperm":
        drawn.copy_(torch.arange(len(drawn) - 1, -1, -1))
    elif name.startswith(("randint", "random")):
        drawn.fill_(given.get("low", given.get("from", 0)))
    else:
        drawn.fill_(1 if name.startswith("bernoulli") else 0.5)
