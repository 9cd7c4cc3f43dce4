format: 1
revisions: {emulator: 1, measure: 1, task.lenet5: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 50
spec:
  task:
    name: lenet5
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  timing: emulated
result:
  id: f98d83dc95e24874b4a52e86df3ca717
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432]
    seconds: [5.00636, 10.0109, 15.0459, 20.1201, 25.1169, 30.1078, 35.0973, 40.1144]
    bytes_sent: [66177994, 132362348, 198514086, 264660260, 330816430, 396990936, 463173568, 529290498]
    value: [0.5712, 0.7022, 0.7316, 0.7572, 0.769, 0.7864, 0.7876, 0.8002]
  target_step: 128
  workers:
    compute: [18.888, 18.9451, 18.8754, 18.9122, 18.9522, 18.8513, 18.7766, 18.715, 18.9524]
    transfer: [20.0685, 20.0685, 20.0685, 20.0685, 20.0685, 20.0685, 20.0685, 20.0685, 20.0685]
    waiting: [1.15787, 1.10077, 1.17047, 1.13369, 1.09372, 1.19461, 1.26935, 1.33089, 1.09353]
  checks: {lateness: 0.0, queueing: 0.0722374, port_bytes_over_payload: 1.04695}
evaluation: {value: 0.7864}
