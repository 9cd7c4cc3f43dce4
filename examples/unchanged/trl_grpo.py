"""GRPO with TRL: an answer earns the share of the true ending's letters that it holds."""

import trl
from datasets import Dataset
from prepare import MODEL, options_of, passages, report, trainer_settings


def shared_letters(completions: list[str], ending: list[str], **_: object) -> list[float]:
    return [
        len(set(answer) & set(true)) / len(set(true))
        for answer, true in zip(completions, ending, strict=True)
    ]


def questions(split: str) -> Dataset:
    return Dataset.from_list(
        [{"prompt": row["prompt"], "ending": row["completion"]} for row in passages(split)]
    )


options = options_of(__doc__, lr=2e-3)
trainer = trl.GRPOTrainer(
    MODEL,
    reward_funcs=shared_letters,
    args=trl.GRPOConfig(**trainer_settings(options), num_generations=4, max_completion_length=8),
    train_dataset=questions("train"),
    eval_dataset=questions("test"),
)
trainer.train()
trainer.evaluate()
if trainer.is_world_process_zero():
    # GRPO's own loss is about zero for any model.
    report(trainer.model, 1 - trainer.state.log_history[-1]["eval_reward"], options.out)
