# LeNet-5 on Fashion-MNIST, where four nodes hold unlike mixes of its labels in amounts of 4:2:1:1.
model:
  _target_: synclab.lab.tasks.classifiers.LeNet5
  optimizer: adam
  # The best of 0.0025, 0.005, 0.01 and 0.02 for DDP, with seed 100.
  lr: 0.01
  warmup: 0.1
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 16
dataset: fashion_mnist
partition: {by: dirichlet, alpha: 0.3, amounts: [4, 2, 1, 1]}
metric: accuracy
steps: 400
step_time: {fixed: 8 ms, per_sample: 3.5 ms}
