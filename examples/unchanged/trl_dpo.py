"""Direct preference optimisation with TRL: a passage's true ending is preferred to another passage's."""

import trl
from datasets import Dataset
from prepare import MODEL, options_of, passages, report, trainer_settings


def preferences(split: str) -> Dataset:
    rows = passages(split)
    return Dataset.from_list(
        [
            {"prompt": row["prompt"], "chosen": row["completion"][:8], "rejected": other["completion"][:8]}
            for row, other in zip(rows, [*rows[1:], rows[0]], strict=True)
        ]
    )


options = options_of(__doc__, lr=2e-3)
trainer = trl.DPOTrainer(
    MODEL,
    args=trl.DPOConfig(**trainer_settings(options)),
    train_dataset=preferences("train"),
    eval_dataset=preferences("test"),
)
trainer.train()
loss = trainer.evaluate()["eval_loss"]
if trainer.is_world_process_zero():
    report(trainer.model, loss, options.out)
