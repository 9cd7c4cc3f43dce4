# A word model on the start of the Penn Treebank, sized for four ranks on two cores: an epoch is 250
# steps. With 2,000 words, its perplexities cannot be compared with published ones.
model:
  _target_: synclab.lab.tasks.language.LSTMLanguageModel
  vocabulary_size: ${task.data.vocabulary_size}
  embedding: 112
  hidden: 112
  tied: true
  clip: 1.0
  optimizer: adam
  lr: 0.015
data:
  _target_: synclab.lab.tasks.texts.PennTreebank
  unit: word
  vocabulary_size: 2000
  window: 8
  batch_size: 8
  train_tokens: 64000
  val_tokens: 3072
dataset: penn_treebank
metric: perplexity
higher_is_better: false
# 1.01 times the median after one epoch of synchronous training, with seeds 100 to 102.
target: 122.0
epochs: 3
snapshot_samples: 320
step_time: {fixed: 7 ms, per_sample: 8 ms}
