model: spirals.Net
data: spirals.Spirals
metric: val/acc
target: 0.95
trainer: {gradient_clip_val: 1.0}
