# The whole Penn Treebank, for GPUs. The learning rate and the target are untuned.
model:
  _target_: synclab.lab.tasks.language.LSTMLanguageModel
  vocabulary_size: ${task.data.vocabulary_size}
  embedding: 650
  hidden: 650
  layers: 2
  dropout: 0.5
  tied: true
  clip: 1.0
  optimizer: adam
  lr: 0.002
data:
  _target_: synclab.lab.tasks.texts.PennTreebank
  unit: word
  vocabulary_size: 10000
  window: 35
  batch_size: 20
  val_tokens: 17920
dataset: penn_treebank
metric: perplexity
higher_is_better: false
target: 120
epochs: 20
snapshot_samples: 13280
step_time: {fixed: 2 ms, per_sample: 0.4 ms}
