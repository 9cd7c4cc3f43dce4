"""A decoder-only transformer, in the shape of GPT-2."""

import math

from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from synclab._checks import is_number, require, require_count, require_switch
from synclab.lab.tasks.language import LanguageModel

# GPT-2's weights start with this deviation, at this width.
_DEVIATION = 0.02
_AT_WIDTH = 768


class _Block(nn.Module):
    """Causal self-attention and an MLP, each after a layer norm and with a residual connection."""

    def __init__(self, width: int, heads: int, bias: bool) -> None:
        super().__init__()
        self._heads = heads
        self.attention_norm = nn.LayerNorm(width, bias=bias)
        self.dense_norm = nn.LayerNorm(width, bias=bias)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        heads = self.qkv(self.attention_norm(states)).unflatten(-1, (3, self._heads, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values, is_causal=True)
        states = states + self.mix(attended.transpose(1, 2).flatten(2))
        output: Tensor = states + self.down(gelu(self.up(self.dense_norm(states))))
        return output


class Transformer(LanguageModel):
    """A GPT-2 style language model, with learned positions for ``window`` tokens.

    With ``tied``, the output layer shares its weights with the embeddings. ``bias`` applies to the layer
    norms, since no other layer has one. ``deviation`` is the standard deviation of the initial matrices, by
    default GPT-2's scaled to the width. Matrices that add to the residual stream start smaller.
    """

    def __init__(
        self,
        vocabulary_size: int,
        window: int,
        width: int,
        layers: int,
        heads: int,
        tied: bool = False,
        clip: float | None = 1.0,
        optimizer: str = "adamw",
        lr: float = 1e-3,
        warmup: float | None = 0.1,
        floor: float = 0.0,
        bias: bool = True,
        deviation: float | None = None,
    ) -> None:
        super().__init__(clip, optimizer, lr, warmup, floor)
        sizes = {"vocabulary_size": vocabulary_size, "window": window, "width": width, "layers": layers}
        for name, size in {**sizes, "heads": heads}.items():
            require_count(name, size)
        require(width % heads == 0, "width", width, f"a multiple of heads, which is {heads}")
        require_switch("tied", tied)
        require_switch("bias", bias)
        usable = deviation is None or (is_number(deviation) and deviation > 0)
        require(usable, "deviation", deviation, "a number above 0, or null")

        self.embedding = nn.Embedding(vocabulary_size, width)
        self.positions = nn.Embedding(window, width)
        self.blocks = nn.Sequential(*(_Block(width, heads, bias) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, bias=bias)
        self.output = nn.Linear(width, vocabulary_size, bias=False)
        if tied:
            self.output.weight = self.embedding.weight
        deviation = deviation or _DEVIATION * math.sqrt(_AT_WIDTH / width)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                residuals = 2 * layers if name.endswith(("mix.weight", "down.weight")) else 1
                nn.init.normal_(weight, std=deviation / math.sqrt(residuals))

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        most = self.positions.num_embeddings
        require(length <= most, "The model's window", most, f"{length} or more, as the data's is")
        states = self.embedding(tokens) + self.positions.weight[:length]
        logits: Tensor = self.output(self.norm(self.blocks(states)))
        return logits
