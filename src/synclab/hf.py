"""Hugging Face's Trainer, with any algorithm."""

try:
    from transformers import TrainingArguments as ElasticArguments

    from synclab.integrations.hf.trainer import Trainer
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. In synclab's folder: pip install '.[hf]'", name=error.name) from None

__all__ = ["ElasticArguments", "Trainer"]
