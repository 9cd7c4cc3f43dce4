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
# A batch takes 150 ms, as in the task lenet5. One pattern takes long enough for eight workers on two cores.
step_time: {fixed: 34 ms, per_sample: 7.25 ms}
