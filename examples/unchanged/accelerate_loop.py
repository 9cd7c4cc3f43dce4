"""A loop with Accelerate, which validates and saves on rank 0 alone."""

import torch
import transformers
from accelerate import Accelerator
from prepare import MODEL, options_of, report, token_rows
from torch.utils.data import DataLoader

options = options_of(__doc__, lr=5e-3)
transformers.set_seed(options.seed)
accelerator = Accelerator(cpu=not torch.cuda.is_available(), gradient_accumulation_steps=2)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).train()
optimizer = torch.optim.AdamW(model.parameters(), options.lr)
schedule = transformers.get_linear_schedule_with_warmup(optimizer, options.steps // 10, options.steps)
loader = DataLoader(token_rows("train"), 8, shuffle=True, drop_last=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

step = 0
while step < options.steps:
    for rows in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(rows, labels=rows).loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            schedule.step()
            step += 1
        if step == options.steps:
            break

accelerator.wait_for_everyone()
if accelerator.is_main_process:
    bare = accelerator.unwrap_model(model).eval()
    rows = token_rows("test").to(accelerator.device)
    with torch.no_grad():
        report(bare, bare(rows, labels=rows).loss.item(), options.out)
accelerator.end_training()
