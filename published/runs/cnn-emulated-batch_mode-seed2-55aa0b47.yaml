format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 12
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
    name: batch_mode
    strategy: {_target_: synclab.GradientSyncStrategy}
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: 5dc1f8634dec47ee80519423113c4ea6
  status: ok
  valid: true
  curve:
    step: [4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816]
    seconds: [0.684628, 1.34762, 2.01406, 2.67096, 3.33311, 3.99035, 4.65417, 5.32759, 5.9887, 6.6684, 7.33843]
    bytes_sent: [6104622, 12181288, 18257830, 24330232, 30417306, 36490632, 42564202, 48636576, 54728520, 60806122,
      66901278]
    value: [0.3042, 0.4508, 0.5156, 0.559, 0.5958, 0.6478, 0.6508, 0.663, 0.6874, 0.6892, 0.7166]
  target_step: 44
  workers:
    compute: [6.68261, 6.64519, 6.65488, 6.63102]
    transfer: [0.508572, 0.508572, 0.508572, 0.508572]
    waiting: [0.147251, 0.184673, 0.174982, 0.198843]
  checks: {lateness: 0.0, queueing: 0.0316164, port_bytes_over_payload: 1.02654}
evaluation: {value: 0.6932}
