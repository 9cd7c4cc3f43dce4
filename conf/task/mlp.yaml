# A fully connected network on Fashion-MNIST, trained to the end.
model:
  _target_: synclab.lab.tasks.classifiers.MLP
  widths: [784, 128, 64, 10]
  optimizer: adam
  lr: 0.02
  warmup: 0.1
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 64
dataset: fashion_mnist
metric: accuracy
steps: 400
step_time: {fixed: 12 ms, per_sample: 0.75 ms}
