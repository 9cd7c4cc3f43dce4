# A miniature that needs no download.
model:
  _target_: synclab.lab.tasks.classifiers.MLP
  widths: [64, 512, 256, 10]
  optimizer: adam
  lr: 0.001
data:
  _target_: synclab.lab.tasks.images.Digits
  batch_size: 16
dataset: digits
metric: accuracy
target: 0.95
epochs: 6
snapshot_samples: 256
step_time: {fixed: 10 ms, per_sample: 2.5 ms}
