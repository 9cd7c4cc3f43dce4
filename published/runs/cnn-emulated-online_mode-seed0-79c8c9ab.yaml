format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 38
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
  timing: emulated
result:
  id: 178adfea23e944aca4ac03f8ddb3008e
  status: ok
  valid: true
  curve:
    step: [128, 256, 384, 512, 640]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [5.74857, 11.5045, 17.2435, 23.001, 28.7364]
    bytes_sent: [2021219, 4042267, 6061429, 8076668, 10091250]
    value: [0.3002, 0.4904, 0.633, 0.6944, 0.7192]
  target_step: 640
  workers:
    compute: [28.5643, 28.5668]
    transfer: [0.159825, 0.159825]
    waiting: [0.0123306, 0.00978684]
  checks: {lateness: 8.9012e-06, queueing: 0.0108956, port_bytes_over_payload: 1.02206}
evaluation: {value: 0.7063}
