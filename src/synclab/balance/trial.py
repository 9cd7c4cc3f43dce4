"""Tries the user's loss on a batch, whole and in two parts, to learn whether the cut changes the gradient."""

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
from synclab.balance.loss_graph import autograd_numbers_in, traits_of
from synclab.balance.snapshot import Snapshot

Reduction = Literal["mean", "sum"]
LossOf = Callable[[Any], Tensor | None]
"""From a batch as it was loaded. It logs nothing."""
FAILS = "Training fails"
"""How a reason begins that quotes an error."""
GATHERS = "The training step calls a collective, such as all_gather, so it depends on the ranks' batches."
# How far rounding alone takes the parts' gradient from the whole's.
_TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 5e-3, torch.float32: 1e-4}
_VALUES_A_TENSOR = 4093
_FP16_SCALE = 128.0
_LABELLED = ("nll_loss_forward", "nll_loss2d_forward")
_MEAN = 1
# Their reduction is a mean by default.
_LOSSES = "mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy", "with_logits"
NO_LABEL = -100
"""What PyTorch's losses leave out of their mean by default."""
COUNT_PER_SAMPLE = 1 + 2**-10
"""For each sample, in a divisor that a trial's loss is given. No count in the data looks like it."""


@dataclass(frozen=True)
class Verdict:
    reduction: Reduction | None = None
    """None if the cut matters, or may."""
    reason: str = ""
    fatal: bool = False
    """Whether the step cannot even run on unequal batches."""

    @classmethod
    def of_error(cls, error: Exception, when: str, *, fatal: bool) -> "Verdict":
        cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0][:200]
        return cls(reason=f"{FAILS} {when} ({cause}).", fatal=fatal)


class CallsCollective(Exception):
    pass


class CannotTry(Exception):
    """A ``LossOf`` raises it, with the reason."""


class _Updates(Exception):
    """Its argument names a parameter or a buffer that the step changes."""


@dataclass
class Trial:
    """It leaves the module as it found it. The caller keeps the random generators."""

    module: nn.Module
    loss_of: LossOf
    labels_are_uneven: bool = False
    """Whether samples have been seen to lack unequal numbers of labels."""
    traits: set[Hashable] = field(default_factory=set)
    """Of the losses that it has seen."""

    def run(self, load: Callable[[slice], Any], count: int) -> Verdict:
        """``load`` makes a batch of some of ``count`` samples."""
        before = Snapshot(self.module, deep=True)
        first = max(count // 3, min(2, count // 2))
        parameters = {name: (each, each.data) for name, each in self.module.named_parameters()}
        state = {name: each.clone() for name, each in self.module.named_buffers() if each.is_floating_point()}
        mode = _WithoutChance(self.module)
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
                        # The second part, though, is to meet whatever state the first leaves.
                        before.restore()
        except CallsCollective:
            return Verdict(reason=GATHERS, fatal=True)
        except CannotTry as reason:
            return Verdict(reason=str(reason))
        except _Updates as update:
            return Verdict(reason=f"The training step updates {update} itself.")
        except Exception as error:
            return Verdict.of_error(error, f"in a trial on {stop - start} samples", fatal=bool(gradients))
        finally:
            before.restore()
            for parameter, data in parameters.values():
                if parameter.data_ptr() != data.data_ptr():
                    parameter.data = data
        is_even = all(_is_even(sizes, (count, first, count - first)) for sizes in zip(*means, strict=False))
        if mode.counts or not is_even or (self.labels_are_uneven and mode.averages_labels):
            return Verdict(reason="The loss is a mean over a count that the data decides, such as of tokens.")
        return _compare(gradients, first / count, mode.dtypes)

    def _require_unchanged(self, before: dict[str, Tensor]) -> None:
        for name, tensor in (*self.module.named_parameters(), *self.module.named_buffers()):
            earlier = before.get(name, tensor)
            if tensor.data_ptr() != earlier.data_ptr() and not torch.equal(tensor, earlier):
                raise _Updates(name)

    def _gradient(self, load: Callable[[slice], Any], part: slice, mode: "_WithoutChance") -> Tensor:
        """A sample of its values."""
        trained = [each for each in self.module.parameters() if each.requires_grad]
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
            # An odd stride, so that it meets every column.
            values.append(flat.flatten()[:: flat.numel() // _VALUES_A_TENSOR | 1].double().cpu())
        return torch.cat(values)


def _is_even(sizes: tuple[int, ...], samples: tuple[int, ...]) -> bool:
    """Whether a mean is over as many values for each sample, or over none of theirs."""
    return len(set(sizes)) == 1 or len(set(map(Fraction, sizes, samples))) == 1


def _compare(gradients: list[Tensor], share: float, dtypes: set[torch.dtype]) -> Verdict:
    whole, left, right = gradients
    tolerance = max(_TOLERANCES.get(dtype, 0.0) for dtype in (torch.float32, *dtypes))
    if not (whole.isfinite().all() and whole.any()):
        return Verdict(reason="A trial of the loss gave a gradient that is zero or not finite.")
    weights: dict[Reduction, tuple[float, float]] = {"mean": (share, 1 - share), "sum": (1, 1)}
    errors = {
        name: float((a * left + b * right - whole).norm() / (a * left.norm() + b * right.norm()))
        for name, (a, b) in weights.items()
    }
    best = min(errors, key=errors.__getitem__)
    if errors[best] < tolerance:
        return Verdict(best)
    return Verdict(
        reason=f"The loss is no mean or sum over samples: a cut changed its gradient by {errors[best]:.2%}."
    )


class _WithoutChance(OperatorMode):
    """Makes random operations give every sample the same numbers, and stops before what cannot be undone."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._parameters = {
            each.untyped_storage().data_ptr(): name for name, each in module.named_parameters()
        }
        self.means: dict[int, int] = {}
        """How many values each of a pass's means is over, by its autograd number."""
        self.labels = 0
        """The same for the last one that leaves out ignored labels."""
        self._means_of_labels: set[int] = set()
        self.averages_labels = False
        self.given_count = 0.0
        self.dtypes: set[torch.dtype] = set()
        self._divisions: set[int] = set()
        """The autograd numbers of divisions by a count in the data."""
        self.counts = False
        """Whether a loss is divided by a count in the data. Equal counts in this batch would hide that."""

    def keep_only(self, in_loss: set[int]) -> None:
        """By their autograd numbers. A model may also compute a loss of its own, which the step drops."""
        self.means = {number: size for number, size in self.means.items() if number in in_loss}
        self.counts |= not self._divisions.isdisjoint(in_loss)
        self.averages_labels |= not self._means_of_labels.isdisjoint(in_loss)

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.__name__.partition(".")[0]
        given = arguments_by_name(operator, args, kwargs or {})
        if "c10d" in operator.namespace:
            raise CallsCollective
        if name == "_cudnn_init_dropout_state":
            return operator(*args, **kwargs or {})
        for tensor in written_by(operator, given):
            if (
                not tensor.is_sparse
                and tensor.numel()
                and (parameter := self._parameters.get(tensor.untyped_storage().data_ptr()))
            ):
                raise _Updates(parameter)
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
            _fix(name, result, given)
        return result

    def _note_mean(self, name: str, given: dict[str, Any]) -> None:
        is_mean = given.get("reduction", _MEAN if name.endswith(_LOSSES) else None) == _MEAN
        is_mean |= name == "mean" and "dim" not in given
        if not (is_mean and getattr(given.get("self"), "requires_grad", False)):
            return
        number = next_autograd_number() - 1
        if name in _LABELLED:
            self.labels = int((given["target"] != given["ignore_index"]).sum())
            self._means_of_labels.add(number)
        self.means[number] = self.labels if name in _LABELLED else given["self"].numel()


def _divides_by_count(name: str, given: dict[str, Any], known: tuple[float, ...]) -> bool:
    if name in _LABELLED:
        return given["reduction"] == _MEAN and (
            given["weight"] is not None or given["ignore_index"] != NO_LABEL
        )
    if name not in ("div", "div_") or not isinstance(divisor := given["other"], Tensor):
        return False
    loss = given["self"]
    is_loss = isinstance(loss, Tensor) and loss.requires_grad and loss.numel() == 1
    # Label smoothing divides by the labels again, and those are counted apart.
    return is_loss and not divisor.requires_grad and float(divisor) not in known


def _fix(name: str, drawn: Tensor, given: dict[str, Any]) -> None:
    if name == "randperm":
        drawn.copy_(torch.arange(len(drawn) - 1, -1, -1))
    elif name.startswith(("randint", "random")):
        drawn.fill_(given.get("low", given.get("from", 0)))
    else:
        drawn.fill_(1 if name.startswith("bernoulli") else 0.5)
