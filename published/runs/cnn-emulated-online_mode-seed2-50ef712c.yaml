format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 30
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
  seed: 2
  timing: emulated
result:
  id: 5d6e6059c0494e94850746354ab16450
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840, 4096, 4352]
    seconds: [1.47132, 2.91312, 4.34908, 5.79853, 7.24057, 8.71193, 10.2074, 11.7014, 13.1708, 14.6336, 16.0966,
      17.5398, 18.9968, 20.4675, 21.947, 23.4036, 24.8352]
    bytes_sent: [3657126, 7278354, 10903280, 14516410, 18130654, 21741388, 25358046, 28976504, 32584928, 36194744,
      39806526, 43410606, 47017314, 50633522, 54238376, 57844424, 61449284]
    value: [0.1518, 0.5736, 0.4508, 0.4644, 0.5294, 0.529, 0.602, 0.6036, 0.6262, 0.6536, 0.6784, 0.6236, 0.6874,
      0.6836, 0.6858, 0.6904, 0.7336]
  target_step: 544
  workers:
    compute: [24.0739, 24.0007, 24.0604, 23.9217, 23.9227, 23.9729, 23.9823, 23.9883]
    transfer: [0.57845, 0.57845, 0.57845, 0.57845, 0.57845, 0.57845, 0.57845, 0.57845]
    waiting: [0.182889, 0.256053, 0.196331, 0.33511, 0.334112, 0.283903, 0.274469, 0.268506]
  checks: {lateness: 0.00448136, queueing: 0.0332615, port_bytes_over_payload: 1.04688}
evaluation: {value: 0.711}
