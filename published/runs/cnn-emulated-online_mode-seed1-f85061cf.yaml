format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 1
  timing: emulated
result:
  id: 156e459892b64e78b91110be87e0177d
  status: ok
  valid: true
  curve:
    step: [128, 256, 384, 512, 640]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [5.77374, 11.5374, 17.4636, 23.2343, 28.9859]
    bytes_sent: [2024062, 4042535, 6057974, 8074797, 10091490]
    value: [0.348, 0.4568, 0.6142, 0.621, 0.7088]
  target_step: 640
  workers:
    compute: [28.8033, 28.7866]
    transfer: [0.141485, 0.141485]
    waiting: [0.0411095, 0.0578894]
  checks: {lateness: 0.000384539, queueing: 0.0109819, port_bytes_over_payload: 1.022}
evaluation: {value: 0.687}
