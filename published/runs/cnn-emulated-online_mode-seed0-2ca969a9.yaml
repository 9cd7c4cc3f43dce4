format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 32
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
    nodes: 4
    network: {bandwidth: 1 Gbit/s}
  timing: emulated
result:
  id: 53c30b48c878495d8d4ba4dd52cdb6c9
  status: ok
  valid: true
  curve:
    step: [64, 128, 192, 256, 320, 384, 448, 512, 576]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304]
    seconds: [2.87675, 5.75382, 8.57932, 11.4287, 14.2974, 17.1513, 20.0073, 22.8618, 25.7147]
    bytes_sent: [3079424, 6152725, 9207265, 12258166, 15313188, 18363956, 21419903, 24466719, 27517356]
    value: [0.2774, 0.3734, 0.5634, 0.6222, 0.5978, 0.6714, 0.6784, 0.688, 0.7104]
  target_step: 576
  workers:
    compute: [25.4718, 25.4717, 25.4284, 25.4299]
    transfer: [0.210019, 0.210019, 0.210019, 0.210019]
    waiting: [0.0328743, 0.0329662, 0.0762248, 0.0747459]
  checks: {lateness: 3.57452e-05, queueing: 0.0353175, port_bytes_over_payload: 1.03232}
evaluation: {value: 0.697}
