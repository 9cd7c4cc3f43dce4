format: 1
revisions: {emulator: 1, measure: 1, task.lenet5: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 55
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
  seed: 2
  timing: emulated
result:
  id: 27463502f92e41c79756932baa2e88d5
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [5.01584, 9.99672, 14.968, 19.9674, 24.944, 29.9421, 34.9034, 39.8891, 44.8525]
    bytes_sent: [66197500, 132402026, 198582142, 264787582, 330999002, 397215290, 463412056, 529625546, 595824392]
    value: [0.5806, 0.6992, 0.714, 0.7548, 0.7754, 0.775, 0.7964, 0.7972, 0.8068]
  target_step: 144
  workers:
    compute: [21.319, 21.3069, 21.2777, 21.3029, 21.267, 21.1861, 21.2099, 21.1851, 21.3746]
    transfer: [22.3255, 22.3255, 22.3255, 22.3255, 22.3255, 22.3255, 22.3255, 22.3255, 22.3255]
    waiting: [1.20793, 1.22009, 1.24922, 1.22409, 1.25996, 1.34091, 1.31705, 1.34186, 1.1524]
  checks: {lateness: 0.0, queueing: 0.0480994, port_bytes_over_payload: 1.0477}
evaluation: {value: 0.7968}
