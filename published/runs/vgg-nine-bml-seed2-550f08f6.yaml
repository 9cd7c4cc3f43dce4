format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 34
spec:
  task:
    name: vgg
    model:
      _target_: synclab.lab.tasks.classifiers.VGG
      channels: [8, 16]
      hidden: 128
      optimizer: adam
      lr: 0.003
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    trainer: {limit_train_batches: 24}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
    measured: {batch_size: 16, parameters: 105922}
  algorithm:
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 3.348 Mbit/s, slowness: 12.0}
  seed: 2
  timing: emulated
result:
  id: affca165c9b447ce86ee47d6cf7271fc
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [18.0409, 27.0261]
    bytes_sent: [115434503, 173118419]
    value: [0.4862, 0.6252]
  workers:
    compute: [3.63552, 3.62223, 3.71221, 3.60788, 3.66289, 3.63085, 3.65453, 3.63054, 3.60701]
    transfer: [23.1245, 23.1245, 23.1245, 23.1245, 23.1245, 23.1245, 23.1245, 23.1245, 23.1245]
    waiting: [0.266013, 0.279306, 0.189326, 0.293655, 0.238638, 0.270686, 0.247007, 0.270992, 0.294523]
  checks: {lateness: 0.0, queueing: 0.0207608, port_bytes_over_payload: 1.06406}
evaluation: {value: 0.6241}
