"""The parameters of a Hugging Face model, from its config alone."""

import torch

from synclab._tensors import trained_tensors
from synclab.codecs import Layout
from synclab.lab.errors import UsageError


def parameters_of(name: str, lora_rank: int | None) -> tuple[Layout, int]:
    """The trained ones, and the bytes of the frozen ones. LoRA goes where PEFT puts it by default."""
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
    frozen = sum(each.numel() for each in model.parameters() if not each.requires_grad)
    return Layout.of(trained_tensors(model)), frozen * getattr(config.dtype, "itemsize", 4)
