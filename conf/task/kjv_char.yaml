# A character model on verses of the King James Bible, sized for four ranks on two cores: an epoch is
# 250 steps.
model:
  _target_: synclab.lab.tasks.language.LSTMLanguageModel
  vocabulary_size: ${task.data.vocabulary_size}
  embedding: 32
  hidden: 256
  tied: false
  clip: 1.0
  optimizer: adam
  lr: 0.01
data:
  _target_: synclab.lab.tasks.texts.KingJamesBible
  unit: character
  vocabulary_size: 64
  window: 8
  batch_size: 8
  train_tokens: 64000
  val_tokens: 4096
  test_tokens: 65536
dataset: king_james_bible
metric: perplexity
higher_is_better: false
# 1.01 times the median after one epoch of synchronous training, with seeds 100 to 102.
target: 6.5
epochs: 3
snapshot_samples: 320
step_time: {fixed: 7 ms, per_sample: 8 ms}
