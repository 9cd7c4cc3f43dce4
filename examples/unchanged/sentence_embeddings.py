"""Trains embeddings with sentence-transformers: a passage's two parts are to lie close together."""

from datasets import Dataset
from prepare import MODEL, options_of, passages, report, trainer_settings
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

options = options_of(__doc__, lr=1e-3)
model = SentenceTransformer(MODEL)
trainer = SentenceTransformerTrainer(
    model,
    args=SentenceTransformerTrainingArguments(**trainer_settings(options)),
    train_dataset=Dataset.from_list(passages("train")),
    eval_dataset=Dataset.from_list(passages("test")),
    loss=MultipleNegativesRankingLoss(model),
)
trainer.train()
loss = trainer.evaluate()["eval_loss"]
if trainer.is_world_process_zero():
    report(model, loss, options.out)
