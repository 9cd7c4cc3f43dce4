format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 47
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
  seed: 4
  timing: emulated
result:
  id: 75103100f1104666b3b288f11704f7e4
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840, 4096, 4352,
      4608, 4864]
    seconds: [1.5201, 3.02293, 4.4959, 5.9434, 7.39856, 8.8661, 10.3354, 11.8276, 13.3056, 14.7937, 16.2641, 17.7216,
      19.1651, 20.6355, 22.1089, 23.5716, 25.059, 26.525, 28.0056]
    bytes_sent: [3655680, 7273140, 10880970, 14491666, 18100744, 21707344, 25321856, 28927232, 32534354, 36138878,
      39750907, 43358671, 46965775, 50574385, 54178477, 57796877, 61408663, 65015947, 68622589]
    value: [0.1416, 0.3226, 0.378, 0.5202, 0.548, 0.544, 0.527, 0.5834, 0.606, 0.6068, 0.6352, 0.6046, 0.6762, 0.6684,
      0.6484, 0.677, 0.6932, 0.691, 0.7276]
  target_step: 608
  workers:
    compute: [27.1225, 26.9531, 26.988, 26.956, 26.9465, 26.9714, 27.0472, 26.9281]
    transfer: [0.660491, 0.660491, 0.660491, 0.660491, 0.660491, 0.660491, 0.660491, 0.660491]
    waiting: [0.222572, 0.391955, 0.357108, 0.389116, 0.398588, 0.373645, 0.297855, 0.416994]
  checks: {lateness: 0.00352812, queueing: 0.031521, port_bytes_over_payload: 1.04593}
evaluation: {value: 0.7116}
