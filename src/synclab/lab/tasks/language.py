"""The base class of the language models, and an LSTM. They predict words or characters."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from synclab._checks import is_number, require, require_count
from synclab.lab.tasks.parts import Optimised


class LanguageModel(Optimised):
    """Predicts each next token of a window. ``clip`` bounds the gradient's norm."""

    metric_names = ("perplexity", "loss")
    embedding: nn.Embedding

    def __init__(
        self, clip: float | None, optimizer: str, lr: float, warmup: float | None, floor: float = 0.0
    ) -> None:
        super().__init__(optimizer, lr, warmup, floor)
        require(clip is None or (is_number(clip) and clip > 0), "clip", clip, "a number above 0, or null")
        self._clip = clip
        self._summed_loss = 0.0
        self._scored_tokens = 0

    def setup(self, stage: str) -> None:
        ours = self.embedding.num_embeddings
        theirs = getattr(getattr(self.trainer, "datamodule", None), "vocabulary_size", ours)
        require(ours == theirs, "The model's vocabulary_size", ours, f"{theirs}, as the data's is")

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        return self._mean_loss(*batch)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip to the trainer's ``gradient_clip_val`` if it has one, and otherwise to ``clip``."""
        bound = self._clip if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, bound, gradient_clip_algorithm)

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._score(*batch)

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self._score(*batch)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _mean_loss(self, tokens: Tensor, following: Tensor) -> Tensor:
        return cross_entropy(self(tokens).flatten(0, 1), following.flatten())

    def _score(self, tokens: Tensor, following: Tensor) -> None:
        self._summed_loss += float(self._mean_loss(tokens, following)) * following.numel()
        self._scored_tokens += following.numel()

    def _log_scores(self, split: str) -> None:
        """Log loss and perplexity over all ranks' tokens. A mean of batches' perplexities is too high."""
        own = torch.tensor([self._summed_loss, self._scored_tokens], dtype=torch.float32, device=self.device)
        self._summed_loss = 0.0
        self._scored_tokens = 0
        summed_loss, tokens = self.trainer.strategy.reduce(own, reduce_op="sum")
        loss = summed_loss / tokens
        self.log_dict({f"{split}_loss": loss, f"{split}_perplexity": loss.exp()})


class LSTMLanguageModel(LanguageModel):
    """An LSTM that starts every window from a zero state.

    With ``tied``, the output layer shares its weights with the embeddings.
    """

    def __init__(
        self,
        vocabulary_size: int,
        embedding: int,
        hidden: int,
        layers: int = 1,
        dropout: float = 0.0,
        tied: bool = False,
        clip: float | None = 1.0,
        optimizer: str = "adam",
        lr: float = 1e-3,
        warmup: float | None = None,
    ) -> None:
        super().__init__(clip, optimizer, lr, warmup)
        sizes = {"vocabulary_size": vocabulary_size, "embedding": embedding, "hidden": hidden}
        for name, size in {**sizes, "layers": layers}.items():
            require_count(name, size)
        require(is_number(dropout) and 0 <= dropout < 1, "dropout", dropout, "at least 0 and below 1")
        require(isinstance(tied, bool), "tied", tied, "true or false")
        require(not tied or embedding == hidden, "embedding", embedding, f"{hidden}, as hidden is, when tied")

        self.embedding = nn.Embedding(vocabulary_size, embedding)
        self.lstm = nn.LSTM(embedding, hidden, layers, batch_first=True, dropout=dropout if layers > 1 else 0)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, vocabulary_size)
        if tied:
            # Unit variance suits an embedding, but would make the first logits huge.
            nn.init.normal_(self.embedding.weight, std=hidden**-0.5)
            self.output.weight = self.embedding.weight

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.dropout(self.embedding(tokens)))
        logits: Tensor = self.output(self.dropout(states))
        return logits
