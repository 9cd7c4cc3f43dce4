# LeNet-5 on Fashion-MNIST, with steps long enough for nine ranks on two cores.
model:
  _target_: synclab.lab.tasks.classifiers.LeNet5
  optimizer: adam
  lr: 0.003
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 16
dataset: fashion_mnist
metric: accuracy
target: 0.8
epochs: 1
snapshot_samples: 2304
step_time: {fixed: 22 ms, per_sample: 8 ms}
