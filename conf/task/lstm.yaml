# An LSTM on characters of the King James Bible, trained to the end.
model:
  _target_: synclab.lab.tasks.language.LSTMLanguageModel
  vocabulary_size: ${task.data.vocabulary_size}
  embedding: 32
  hidden: 128
  optimizer: adam
  lr: 0.04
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
alone: {lr: 0.02}
step_time: {fixed: 8 ms, per_sample: 7 ms}
