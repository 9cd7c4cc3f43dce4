format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 16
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
    network: {bandwidth: 13.39 Mbit/s, slowness: 3.0}
  seed: 2
  timing: emulated
result:
  id: 9f42055592db48a6994a7fe6406a99bf
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [6.5449, 9.78814]
    bytes_sent: [113810422, 170751066]
    value: [0.4862, 0.6252]
  workers:
    compute: [3.58895, 3.58289, 3.55622, 3.53678, 3.55328, 3.54852, 3.5728, 3.53887, 3.59661]
    transfer: [5.98648, 5.98648, 5.98648, 5.98648, 5.98648, 5.98648, 5.98648, 5.98648, 5.98648]
    waiting: [0.212718, 0.218777, 0.245449, 0.26488, 0.248386, 0.253149, 0.228869, 0.262794, 0.205055]
  checks: {lateness: 0.0, queueing: 0.0529721, port_bytes_over_payload: 1.04951}
evaluation: {value: 0.6241}
