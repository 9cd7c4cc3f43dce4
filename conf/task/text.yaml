# Your own text, with the model and the sizes of kjv_char: task=text task.data.path=FILE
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
  _target_: synclab.lab.tasks.texts.TextFile
  path: text.txt
  # Makes the content part of a run's name, so that a changed file trains again.
  sha256: ${sha256:${task.data.path}}
  unit: character
  vocabulary_size: 128
  window: 8
  batch_size: 8
  train_tokens: 64000
  val_tokens: 4096
  test_tokens: 65536
metric: perplexity
higher_is_better: false
# A guess for English. Train once with task.stop_at_target=false, and choose from the curve.
target: 10
epochs: 3
snapshot_samples: 320
step_time: {fixed: 7 ms, per_sample: 8 ms}
