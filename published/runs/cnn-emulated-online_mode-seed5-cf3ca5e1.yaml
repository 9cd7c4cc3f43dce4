format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 25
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
  seed: 5
  timing: emulated
result:
  id: 138a179140364f769d34a5df6b861365
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304]
    seconds: [1.56278, 3.05457, 4.52766, 6.02243, 7.50294, 8.97722, 10.4529, 11.9506, 13.4628]
    bytes_sent: [3659730, 7273314, 10895022, 14504561, 18110345, 21715997, 25326246, 28932822, 32538996]
    value: [0.1886, 0.2658, 0.3974, 0.5196, 0.5416, 0.5758, 0.6218, 0.6056, 0.7022]
  target_step: 288
  workers:
    compute: [12.9555, 12.8345, 12.9277, 12.9031, 12.9338, 12.933, 12.9164, 12.87]
    transfer: [0.345369, 0.345369, 0.345369, 0.345369, 0.345369, 0.345369, 0.345369, 0.345369]
    waiting: [0.161933, 0.282969, 0.189692, 0.214363, 0.183601, 0.184475, 0.200999, 0.247416]
  checks: {lateness: 0.00818312, queueing: 0.0339216, port_bytes_over_payload: 1.04704}
evaluation: {value: 0.6822}
