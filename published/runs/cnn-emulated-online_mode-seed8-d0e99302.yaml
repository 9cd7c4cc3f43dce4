format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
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
    name: online_mode
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 32}
    python: 'Trainer(strategy=synclab.ModelAveragingStrategy(every=32))  # with batch_size=1'
    model: {lr: 0.001}
    data: {batch_size: 1}
  cluster:
    name: emulated
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 8
  timing: emulated
result:
  id: 075c017f719d4426a131a3c838927a35
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304]
    seconds: [1.48662, 2.95803, 4.41654, 5.91724, 7.37951, 8.81669, 10.2723, 11.7392, 13.2247]
    bytes_sent: [3659310, 7293426, 10913346, 14527833, 18135231, 21740883, 25351396, 28955464, 32566452]
    value: [0.102, 0.3624, 0.3774, 0.5202, 0.5824, 0.6284, 0.6434, 0.6572, 0.7026]
  target_step: 288
  workers:
    compute: [12.8038, 12.7387, 12.7883, 12.746, 12.8188, 12.7606, 12.7628, 12.7561]
    transfer: [0.30454, 0.30454, 0.30454, 0.30454, 0.30454, 0.30454, 0.30454, 0.30454]
    waiting: [0.116303, 0.181403, 0.131793, 0.1741, 0.101355, 0.159528, 0.157355, 0.163981]
  checks: {lateness: 0.00545167, queueing: 0.0388978, port_bytes_over_payload: 1.04853}
evaluation: {value: 0.6941}
