format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 27
spec:
  task:
    name: cnn
    model: {_target_: synclab.lab.tasks.lenet.LeNet, local_gradient: torch, graphed: true, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.7
    epochs: 1
    snapshot_samples: 256
    step_time: {fixed: 34 ms, per_sample: 7.25 ms}
  algorithm:
    name: online_mode
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 32}
    python: 'Trainer(strategy=synclab.ModelAveragingStrategy(every=32))  # with batch_size=1'
    model: {lr: 0.001}
    data: {batch_size: 1}
  cluster:
    name: emulated
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 7
  timing: emulated
result:
  id: fd9896d70e574c2fb1582355f1cab109
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816]
    seconds: [1.56883, 3.06814, 4.56741, 6.02549, 7.51942, 9.01734, 10.4809, 11.9534, 13.4181, 14.9183, 16.3842]
    bytes_sent: [3654486, 7279554, 10896756, 14510066, 18120068, 21727238, 25338300, 28942956, 32554616, 36164155,
      39770263]
    value: [0.1798, 0.3226, 0.3546, 0.6222, 0.565, 0.665, 0.5988, 0.6366, 0.6804, 0.6638, 0.7134]
  target_step: 352
  workers:
    compute: [15.823, 15.6101, 15.703, 15.676, 15.6899, 15.6682, 15.7092, 15.6964]
    transfer: [0.453729, 0.453729, 0.453729, 0.453729, 0.453729, 0.453729, 0.453729, 0.453729]
    waiting: [0.107473, 0.320376, 0.227471, 0.254508, 0.240596, 0.262299, 0.221279, 0.234066]
  checks: {lateness: 0.00566412, queueing: 0.0331706, port_bytes_over_payload: 1.04689}
evaluation: {value: 0.696}
