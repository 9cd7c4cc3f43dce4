format: 1
revisions: {balance: 1, emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 22
spec:
  task:
    name: resnet
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [12, 24]
      stem: 4
      optimizer: adam
      lr: 0.01
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 1024
    step_time: {fixed: 20 ms, per_sample: 5 ms}
  algorithm:
    name: boa
    strategy: {_target_: synclab.BatchOrchestrationStrategy, codec: null}
    timing_dependent: true
  cluster:
    name: eight_mixed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
  timing: emulated
result:
  id: bb34ee31d26f4d1c9e6dc4512cc8ea56
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72, 80]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216, 10240]
    seconds: [2.73799, 4.28986, 5.8723, 7.40593, 8.96333, 10.4819, 12.0117, 13.5746, 15.1592, 16.7558]
    bytes_sent: [6615680, 12988044, 19306003, 25644649, 31979397, 38294691, 44629673, 50934169, 57277449, 63609365]
    value: [0.6054, 0.6862, 0.7348, 0.744, 0.776, 0.7838, 0.777, 0.7796, 0.7958, 0.802]
  target_step: 80
  workers:
    compute: [11.9113, 11.8892, 11.8745, 11.5575, 12.2512, 12.2295, 12.271, 12.2982]
    transfer: [3.07219, 3.07219, 3.07219, 3.07219, 3.07219, 3.07219, 3.07219, 3.07219]
    waiting: [1.77231, 1.7944, 1.80911, 2.12607, 1.43245, 1.45411, 1.41262, 1.38536]
  checks: {lateness: 7.94773e-05, queueing: 0.0563263, port_bytes_over_payload: 1.16628}
evaluation: {value: 0.8012}
