# LeNet-5 with a choice of local gradient. The target is low so that one emulated worker reaches it in
# online mode within a minute.
model:
  _target_: synclab.lab.tasks.lenet.LeNet
  local_gradient: torch
  graphed: true
  optimizer: adam
  lr: 0.003
data:
  _target_: synclab.lab.tasks.images.FashionMNIST
  batch_size: 16
dataset: fashion_mnist
metric: accuracy
target: 0.7
epochs: 1
snapshot_samples: 256
step_time: {fixed: 22 ms, per_sample: 8 ms}
