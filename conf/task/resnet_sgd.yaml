# A very small residual network with BatchNorm on Fashion-MNIST, trained to the end by SGD with momentum.
model:
  _target_: synclab.lab.tasks.classifiers.ResNet
  channels: [16, 32, 64]
  stem: 4
  optimizer: momentum
  lr: 0.05
  warmup: 0.1
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 16
dataset: fashion_mnist
metric: accuracy
steps: 400
alone: {lr: 0.0125}
step_time: {fixed: 8 ms, per_sample: 3.5 ms}
