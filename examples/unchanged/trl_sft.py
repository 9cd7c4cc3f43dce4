"""Supervised fine-tuning with TRL."""

import trl
from datasets import Dataset
from prepare import MODEL, options_of, passages, report, trainer_settings

options = options_of(__doc__, lr=5e-3)
trainer = trl.SFTTrainer(
    MODEL,
    args=trl.SFTConfig(**trainer_settings(options)),
    train_dataset=Dataset.from_list(passages("train")),
    eval_dataset=Dataset.from_list(passages("test")),
)
trainer.train()
loss = trainer.evaluate()["eval_loss"]
if trainer.is_world_process_zero():
    report(trainer.model, loss, options.out)
