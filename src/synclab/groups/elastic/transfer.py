"""Sends the training state to a member that joins, a few megabytes at a time and without a second copy.

The sender first sends an *outline*: the state with each tensor replaced by a number, and the weights'
digests. The receiver answers with the weights that it holds already. The other tensors follow in messages
that the receiver acknowledges, so only a few are in memory at once.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import digest, mapped
from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.mesh import STATE
from synclab.net.values import empty_tensor, form_of

_MESSAGE_BYTES = 1 << 22
_MESSAGES_IN_FLIGHT = 4
_Piece = tuple[int, int, Tensor]
"""A tensor's number, an offset into it, and the values from there. A sparse or subclassed one goes whole."""


def send_state(attempt: Attempt, addressee: str, weights: dict[str, Tensor], rest: object) -> None:
    """Send the model's ``weights`` and the ``rest`` of the state, which may nest tensors at any depth.

    Weights that the addressee holds already, such as a pretrained base, do not travel.
    """
    tensors: dict[int, Tensor] = {}
    numbers: dict[int, int] = {}
    uses = Counter[int]()

    def numbered(tensor: Tensor) -> Tensor:
        number = numbers.setdefault(id(tensor), len(numbers))
        tensors[number] = tensor
        uses[number] += 1
        return torch.tensor(number, device="cpu")

    outline = mapped(numbered, [weights, rest])
    # A weight that appears a second time in the state must not be received straight into the model.
    weight_names = {numbers[id(weight)]: name for name, weight in weights.items()}
    only_weights = {number: name for number, name in weight_names.items() if uses[number] == 1}
    digests = {number: (name, digest(weights[name])) for number, name in only_weights.items()}
    forms = [form_of(tensor) for tensor in tensors.values()]
    attempt.send(addressee, "outline", [outline, forms, digests])
    held = attempt.receive(addressee, "held")
    sent = 0
    needed = {number: tensor for number, tensor in tensors.items() if number not in held}
    for message in _messages(needed):
        attempt.send(addressee, "state", message, [(addressee, STATE)])
        sent += 1
        if sent > _MESSAGES_IN_FLIGHT:
            attempt.receive(addressee, "next")
    attempt.send(addressee, "state", None, [(addressee, STATE)])
    for _ in range(min(sent, _MESSAGES_IN_FLIGHT)):
        attempt.receive(addressee, "next")


def receive_state(attempt: Attempt, sender: str, own: dict[str, Tensor]) -> tuple[dict[str, Tensor], Any]:
    """Receive the weights and the rest from ``send_state``. Weights overwrite ``own`` where they fit."""
    outline, forms, digests = attempt.receive(sender, "outline")
    tensors = {number: own[name] for number, (name, _) in digests.items() if name in own}
    held = {number for number, tensor in tensors.items() if digest(tensor) == digests[number][1]}
    attempt.send(sender, "held", held)
    for number, form in enumerate(forms):
        fits_own = number in tensors and form_of(tensors[number]) == form and tensors[number].is_contiguous()
        if form is not None and number not in held and not fits_own:
            tensors[number] = empty_tensor(form)
    while (message := attempt.receive(sender, "state")) is not None:
        for number, offset, values in message:
            if forms[number] is None:
                tensors[number] = values
            else:
                tensors[number].view(-1)[offset : offset + len(values)].copy_(values)
        attempt.send(sender, "next", None)
    weights, rest = mapped(lambda number: tensors[int(number)], outline)
    return weights, rest


def _messages(tensors: dict[int, Tensor]) -> Iterator[list[_Piece]]:
    """Cut the tensors into pieces, and group those into messages of about ``_MESSAGE_BYTES``."""
    message: list[_Piece] = []
    size = 0
    for number, tensor in tensors.items():
        if form_of(tensor) is None:
            yield [(number, 0, tensor)]
            continue
        flat = tensor.detach().reshape(-1)
        length = _MESSAGE_BYTES // flat.element_size()
        for offset in range(0, len(flat), length):
            values = flat[offset : offset + length]
            message.append((number, offset, values))
            size += values.nbytes
            if size >= _MESSAGE_BYTES:
                yield message
                message = []
                size = 0
    if message:
        yield message
