"""A Lightning script with the stock DDP strategy."""

import os

import lightning
import torch
import transformers
from prepare import MODEL, options_of, report, token_rows
from torch.utils.data import DataLoader


class LanguageModel(lightning.LightningModule):
    """The small model from prepare.py, trained on next-token loss."""

    def __init__(self) -> None:
        super().__init__()
        self.net = transformers.AutoModelForCausalLM.from_pretrained(MODEL).train()

    def training_step(self, rows: torch.Tensor) -> torch.Tensor:
        return self.net(rows, labels=rows).loss

    def configure_optimizers(self) -> dict[str, object]:
        optimizer = torch.optim.AdamW(self.parameters(), options.lr)
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, options.steps // 10, options.steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


options = options_of(__doc__, lr=5e-3)
lightning.seed_everything(options.seed)
devices = int(os.environ.get("LOCAL_WORLD_SIZE", 2))
trainer = lightning.Trainer(
    strategy="ddp",
    devices=devices,
    num_nodes=int(os.environ.get("WORLD_SIZE", devices)) // devices,
    max_steps=options.steps,
    gradient_clip_val=1.0,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
model = LanguageModel()
trainer.fit(model, DataLoader(token_rows("train"), 16, shuffle=True, drop_last=True))
if trainer.is_global_zero:
    rows = token_rows("test")
    with torch.no_grad():
        report(model, model.net.eval()(rows, labels=rows).loss.item(), options.out)
