"""The parameters of a Hugging Face model, from its config alone."""

import torch

from synclab._tensors import trained_tensors
from synclab.codecs import Layout
from synclab.lab.errors import UsageError


def parameters_of(name: str, lora_rank: int | None) -> tuple[Layout, int]:
    """A model's trained parameters, and the bytes of its frozen ones. LoRA takes PEFT's default layers."""
    try:
        import peft
        import transformers
    except ImportError as error:
        raise UsageError(f"--model needs {error.name}: pip install 'synclab[hf]'") from None
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or [""])[0], None)
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config) if kind is None else kind(config)
            if lora_rank is not None:
                model = peft.get_peft_model(model, peft.LoraConfig(r=lora_rank))
    except (OSError, ValueError) as error:
        raise UsageError(
            f"--model takes a name on the hub, a folder or a config.json, and {name!r} failed: "
            f"{str(error).splitlines()[0]} You can give the trained --parameters instead."
        ) from None
    frozen = sum(weight.numel() for weight in model.parameters() if not weight.requires_grad)
    return Layout.of(trained_tensors(model)), frozen * getattr(config.dtype, "itemsize", 4)
