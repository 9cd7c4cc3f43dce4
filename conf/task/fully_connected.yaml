# A fully connected network that trains to convergence.
model:
  _target_: synclab.lab.tasks.classifiers.MLP
  widths: [784, 256, 10]
  optimizer: adam
  lr: 0.001
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 256
dataset: fashion_mnist
metric: accuracy
target: 0.87
stop_at_target: false
epochs: 16
snapshot_samples: 16384
step_time: {fixed: 8 ms, per_sample: 0.11 ms}
