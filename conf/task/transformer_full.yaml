# GPT-2's shape, 124 million parameters, on the words of the King James Bible, for GPUs. It has never been
# run, and its rate is untuned. The text fills only part of the vocabulary, and four workers pass over it
# seven times.
model:
  _target_: synclab.lab.tasks.transformer.Transformer
  vocabulary_size: ${task.data.vocabulary_size}
  window: ${task.data.window}
  width: 768
  layers: 12
  heads: 12
  tied: true
  optimizer: adamw
  lr: 0.0006
  warmup: 0.1
data:
  _target_: synclab.lab.tasks.texts.KingJamesBible
  unit: word
  vocabulary_size: 50257
  window: 1024
  batch_size: 4
  val_tokens: 16384
dataset: king_james_bible
metric: perplexity
steps: 300
step_time: {fixed: 20 ms, per_sample: 40 ms}
