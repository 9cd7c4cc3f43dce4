# A transformer of 109,184 parameters on characters of the King James Bible, trained to the end.
model:
  _target_: synclab.lab.tasks.transformer.Transformer
  vocabulary_size: ${task.data.vocabulary_size}
  window: ${task.data.window}
  width: 64
  layers: 2
  heads: 4
  optimizer: adamw
  lr: 0.01
  warmup: 0.1
data:
  _target_: synclab.lab.tasks.texts.KingJamesBible
  unit: character
  vocabulary_size: 64
  window: 32
  batch_size: 8
  val_tokens: 32768
  test_tokens: 65536
dataset: king_james_bible
metric: perplexity
steps: 400
# The best of 0.003, 0.005 and 0.01 for one device, with seed 100.
alone: {lr: 0.005}
step_time: {fixed: 8 ms, per_sample: 7 ms}
