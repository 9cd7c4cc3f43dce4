format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 16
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
    nodes: 2
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: 8760ca67cab849f3a6f615c3fedd6eb7
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72, 80]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560]
    seconds: [1.24347, 2.48824, 3.74182, 4.9953, 6.25224, 7.50485, 8.76301, 10.0212, 11.2961, 12.5594]
    bytes_sent: [4027058, 8051260, 12076848, 16102697, 20167671, 24192005, 28218017, 32243331, 36267693, 40293139]
    value: [0.2904, 0.428, 0.5628, 0.6052, 0.629, 0.6362, 0.6784, 0.6664, 0.673, 0.7026]
  target_step: 80
  workers:
    compute: [12.1286, 12.1281]
    transfer: [0.369497, 0.369497]
    waiting: [0.0612341, 0.0618071]
  checks: {lateness: 0.0, queueing: 0.00708208, port_bytes_over_payload: 1.02013}
evaluation: {value: 0.6858}
