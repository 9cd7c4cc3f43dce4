format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 52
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
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
  algorithm:
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: 3dbd6e655f9042ff8b369c134efcf417
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [4.66535, 9.41792, 14.1566, 18.8804, 23.5792, 28.3284, 33.0138, 37.6393, 42.3024]
    bytes_sent: [111667562, 223301570, 334945426, 446590582, 558241666, 669898024, 781565365, 893231363, 1004904993]
    value: [0.541, 0.6972, 0.7208, 0.7548, 0.7846, 0.7892, 0.7566, 0.7976, 0.8022]
  target_step: 144
  workers:
    compute: [21.3532, 21.3749, 21.3836, 21.2883, 21.3502, 21.2947, 21.4589, 21.3614, 21.3818]
    transfer: [19.7804, 19.7804, 19.7804, 19.7804, 19.7804, 19.7804, 19.7804, 19.7804, 19.7804]
    waiting: [1.16878, 1.14712, 1.13843, 1.23374, 1.17175, 1.22733, 1.0631, 1.16056, 1.14019]
  checks: {lateness: 0.0, queueing: 0.0539275, port_bytes_over_payload: 1.02944}
evaluation: {value: 0.787}
