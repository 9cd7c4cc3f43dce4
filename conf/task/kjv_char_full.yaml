# The whole King James Bible, for GPUs. The learning rate and the target are untuned.
model:
  _target_: synclab.lab.tasks.language.LSTMLanguageModel
  vocabulary_size: ${task.data.vocabulary_size}
  embedding: 128
  hidden: 768
  layers: 2
  dropout: 0.2
  tied: false
  clip: 1.0
  optimizer: adam
  lr: 0.002
data:
  _target_: synclab.lab.tasks.texts.KingJamesBible
  unit: character
  vocabulary_size: 64
  window: 128
  batch_size: 32
  val_tokens: 16384
dataset: king_james_bible
metric: perplexity
higher_is_better: false
target: 3.1
epochs: 10
snapshot_samples: 7168
step_time: {fixed: 4 ms, per_sample: 0.5 ms}
