format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 43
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
    nodes: 2
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: f0f2252640dc4fdbb27cf2f2f57d7dfb
  status: ok
  valid: true
  curve:
    step: [128, 256, 384, 512, 640, 768]
    samples: [256, 512, 768, 1024, 1280, 1536]
    seconds: [5.70519, 11.4091, 17.1851, 22.9022, 28.6418, 34.3781]
    bytes_sent: [2023697, 4045534, 6065462, 8082878, 10099900, 12115406]
    value: [0.4414, 0.4996, 0.5708, 0.571, 0.6574, 0.7178]
  target_step: 768
  workers:
    compute: [34.1904, 34.1829]
    transfer: [0.175762, 0.175762]
    waiting: [0.0118821, 0.0194417]
  checks: {lateness: 0.0, queueing: 0.0127029, port_bytes_over_payload: 1.02238}
evaluation: {value: 0.7022}
