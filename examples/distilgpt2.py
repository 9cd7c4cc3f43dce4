"""Fine-tunes distilgpt2 from Hugging Face, as it comes. Only the ``strategy=`` line knows about synclab.

pip install ".[examples]"
python examples/distilgpt2.py --strategy synclab --devices 2 --text my_book.txt
"""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer

import synclab  # noqa: F401 - registers the strategies' names


class FineTuning(pl.LightningModule):
    """A pretrained causal language model, trained on next-token loss."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(name).train()

    def training_step(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens, labels=tokens).loss

    def validation_step(self, tokens: torch.Tensor) -> None:
        self.log("val_loss", self.model(tokens, labels=tokens).loss, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-4, fused=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strategy", default="synclab", help="such as boa, model_averaging or ddp")
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, Python's language reference")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--accelerator", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--length", type=int, default=64, help="tokens in a sample")
    parser.add_argument("--save", type=Path, help="a folder for the result, which from_pretrained reads")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    try:
        text = options.text.read_text(encoding="utf-8") if options.text else "\n".join(topics.values())
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"Cannot read {options.text}: {error}") from None
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(" ".join(text.split()), verbose=False).input_ids)
    held_out = 2 * options.devices * options.batch_size
    if len(tokens) < 2 * held_out * options.length:
        raise SystemExit(
            f"The text has {len(tokens)} tokens, and needs {2 * held_out * options.length} or more."
        )
    pl.seed_everything(0)
    samples = tokens.unfold(0, options.length, options.length)
    samples = samples[torch.randperm(len(samples))]
    validation = DataLoader(samples[:held_out], options.batch_size)
    training = DataLoader(samples[held_out:], options.batch_size, shuffle=True)

    module = FineTuning(options.model)
    trainer = pl.Trainer(
        strategy=options.strategy,
        accelerator=options.accelerator,
        devices=options.devices,
        max_steps=options.steps,
        logger=False,
        enable_checkpointing=False,
    )
    before = math.exp(trainer.validate(module, validation, verbose=False)[0]["val_loss"])
    trainer.fit(module, training)
    after = math.exp(trainer.validate(module, validation, verbose=False)[0]["val_loss"])
    trainer.print(f"held-out perplexity: {before:.1f} before, {after:.1f} after")
    if options.save and trainer.is_global_zero:
        module.model.save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)


if __name__ == "__main__":
    main()
