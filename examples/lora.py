"""Fine-tunes a pretrained model with LoRA. Only the Trainer's class and its algorithm know about synclab.

pip install ".[examples]"
torchrun --nnodes 2 --node-rank 0 --master-addr first examples/lora.py --text my_book.txt
"""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics

import peft
import torch
import transformers

import synclab.hf

ALGORITHMS = {"auto": lambda: synclab.algorithms.Auto(lossy=True), "ddp": lambda: None}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--algorithm", choices=ALGORITHMS, default="auto", help="ddp is the stock Trainer")
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, Python's language reference")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--out", default="lora", help="a folder for the checkpoints and the adapter")
    parser.add_argument("--full", action="store_true", help="train all weights; try --lr 2e-4 with it")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=6, help="of each device")
    parser.add_argument("--length", type=int, default=32, help="tokens in a sample")
    parser.add_argument("--lr", type=float, default=2e-3)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def samples_of(options: argparse.Namespace) -> list[dict[str, torch.Tensor]]:
    """The text as shuffled samples of ``options.length`` tokens."""
    try:
        text = options.text.read_text(encoding="utf-8") if options.text else "\n".join(topics.values())
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"Cannot read {options.text}: {error}") from None
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer(" ".join(text.split()), verbose=False).input_ids)
    if len(tokens) < 128 * options.length:
        raise SystemExit(f"The text has {len(tokens)} tokens, and needs {128 * options.length} or more.")
    rows = tokens.unfold(0, options.length, options.length)
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": row, "labels": row} for row in rows[order]]


def main() -> None:
    options = parse_arguments()
    # With one seed, all nodes build the same adapters, and no weight has to cross the link.
    transformers.set_seed(options.seed)
    samples = samples_of(options)
    base = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    adapters = peft.LoraConfig(r=16, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    arguments = transformers.TrainingArguments(
        options.out,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch_size,
        learning_rate=options.lr,
        warmup_steps=options.steps // 10,
        eval_strategy="steps",
        eval_steps=math.ceil(options.steps / 2),
        save_steps=math.ceil(options.steps / 4),
        save_total_limit=2,
        seed=options.seed,
        use_cpu=not torch.cuda.is_available(),
        ddp_find_unused_parameters=False,
        report_to="none",
    )
    trainer = synclab.hf.Trainer(
        base if options.full else peft.get_peft_model(base, adapters),
        arguments,
        train_dataset=samples[64:],
        eval_dataset=samples[:64],
        algorithm=ALGORITHMS[options.algorithm](),
    )
    trainer.train()
    trainer.save_model()
    loss = next(entry["eval_loss"] for entry in reversed(trainer.state.log_history) if "eval_loss" in entry)
    if trainer.is_world_process_zero():
        print(f"held-out loss {loss:.4f}, perplexity {math.exp(loss):.2f}; the result is in {options.out}")


if __name__ == "__main__":
    main()
