format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 810c73d0370a2b266e6e2aa6f68d3dc4536006b8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 19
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
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 6
  timing: emulated
result:
  id: 411d5bdf2c904345bcf9733e9a0b4e82
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840]
    seconds: [0.494537, 0.885319, 1.28753, 1.68409, 2.07129, 2.47489, 2.8581, 3.24187, 3.63462, 4.03795, 4.44442,
      4.84518, 5.21366, 5.64192, 6.04098]
    bytes_sent: [7202206, 14383218, 21550274, 28712194, 35875818, 43032296, 50189506, 57345480, 64504406, 71662198,
      78818100, 85980089, 93145419, 100309091, 107466481]
    value: [0.1004, 0.291, 0.4212, 0.4406, 0.6012, 0.5656, 0.5232, 0.6246, 0.6422, 0.6396, 0.6638, 0.637, 0.6742,
      0.6908, 0.7016]
  target_step: 30
  workers:
    compute: [4.59879, 4.64613, 4.55746, 4.52932, 4.53873, 4.53057, 4.55241, 4.53184]
    transfer: [1.12866, 1.12866, 1.12866, 1.12866, 1.12866, 1.12866, 1.12866, 1.12866]
    waiting: [0.313526, 0.266189, 0.354859, 0.382997, 0.373592, 0.381746, 0.359907, 0.380479]
  checks: {lateness: 0.0, queueing: 0.0736259, port_bytes_over_payload: 1.03653}
evaluation: {value: 0.6913}
