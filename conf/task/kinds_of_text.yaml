# The model of transformer, where four nodes hold scripture, news, plays and a dictionary in amounts of 4:2:1:1.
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
  _target_: synclab.lab.tasks.kinds_of_text.KindsOfText
  amounts: [4, 2, 1, 1]
  vocabulary_size: 96
  window: 32
  batch_size: 8
  train_tokens: 2097152
  val_tokens: 32768
  test_tokens: 65536
partition: kind
metric: perplexity
steps: 400
step_time: {fixed: 8 ms, per_sample: 7 ms}
