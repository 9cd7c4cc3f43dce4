# A very small residual network on Fashion-MNIST, with steps long enough for eight ranks on two cores.
model:
  _target_: synclab.lab.tasks.classifiers.ResNet
  channels: [12, 24]
  stem: 4
  optimizer: adam
  lr: 0.01
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 16
dataset: fashion_mnist
metric: accuracy
target: 0.8
epochs: 1
snapshot_samples: 1024
step_time: {fixed: 20 ms, per_sample: 5 ms}
