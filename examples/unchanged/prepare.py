"""Makes what the other scripts here train: a small language model, and passages of Python's reference.

None of those scripts knows of synclab. Run this first, and then any of them under `synclab wrap`.
"""

import argparse
import json
import random
from pathlib import Path
from pydoc_data.topics import topics

import tokenizers
import torch
import transformers

MODEL = "small_model"
HELD_OUT = 256


def options_of(description: str, lr: float) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", default="out", help="a folder for the trained weights")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--lr", type=float, default=lr)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def trainer_settings(options: argparse.Namespace) -> dict[str, object]:
    return {
        "output_dir": options.out,
        "max_steps": options.steps,
        "learning_rate": options.lr,
        "warmup_steps": options.steps // 10,
        "seed": options.seed,
        "per_device_train_batch_size": 16,
        "per_device_eval_batch_size": 16,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": False,
        "ddp_find_unused_parameters": False,
        "logging_steps": 100,
        "save_strategy": "no",
        "disable_tqdm": True,
        "report_to": "none",
    }


def passages(split: str) -> list[dict[str, str]]:
    """The passages of a split. Each has a ``prompt``, and the ``completion`` that follows it."""
    return json.loads(Path(f"{split}.json").read_text(encoding="utf-8"))


def token_rows(split: str) -> torch.Tensor:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    return torch.tensor(tokenizer([row["prompt"] + row["completion"] for row in passages(split)]).input_ids)


def report(model: torch.nn.Module, loss: float, out: str) -> None:
    """Save the weights and print the loss. Call it on rank 0 alone."""
    Path(out).mkdir(exist_ok=True)
    torch.save(model.state_dict(), Path(out, "weights.pt"))
    print(f"held-out loss {loss:.5f}")


def write_model() -> None:
    alphabet = ["<pad>", "</s>", *map(chr, range(32, 127))]
    vocabulary = {letter: number for number, letter in enumerate(alphabet)}
    letters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    letters.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=letters, pad_token="<pad>", eos_token="</s>"
    )
    tokenizer.save_pretrained(MODEL)
    shape = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    tokens = {"vocab_size": len(alphabet), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape, **tokens)).save_pretrained(MODEL)


def write_passages() -> None:
    text = " ".join("\n".join(topics.values()).encode("ascii", "ignore").decode().split())
    starts = range(0, len(text) - 64, 64)
    rows = [
        {"prompt": text[start : start + 24], "completion": text[start + 24 : start + 64]} for start in starts
    ]
    random.Random(0).shuffle(rows)
    Path("test.json").write_text(json.dumps(rows[:HELD_OUT]), encoding="utf-8")
    Path("train.json").write_text(json.dumps(rows[HELD_OUT:]), encoding="utf-8")
    # LLaMA-Factory finds its data sets by this file.
    columns = {"prompt": "prompt", "response": "completion"}
    listing = {split: {"file_name": f"{split}.json", "columns": columns} for split in ("train", "test")}
    Path("dataset_info.json").write_text(json.dumps(listing), encoding="utf-8")


if __name__ == "__main__":
    write_model()
    write_passages()
