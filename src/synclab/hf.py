"""Hugging Face's Trainer, with any algorithm.

``ElasticArguments`` is another name for ``TrainingArguments``, which now serve an elastic job as they are.
"""

try:
    from transformers import TrainingArguments as ElasticArguments

    from synclab.integrations.hf.trainer import Trainer
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. In synclab's folder: pip install '.[hf]'", name=error.name) from None

__all__ = ["ElasticArguments", "Trainer"]
