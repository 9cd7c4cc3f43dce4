# The reference setting. Its ratio of transfer to compute at 100 Mbit/s is roughly that of a
# ResNet-50 on gigabit Ethernet.
model:
  _target_: synclab.lab.tasks.classifiers.MLP
  widths: [784, 512, 256, 10]
  optimizer: adam
  lr: 0.001
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 64
dataset: fashion_mnist
metric: accuracy
target: 0.87
epochs: 4
snapshot_samples: 4096
step_time: {fixed: 12 ms, per_sample: 0.75 ms}
