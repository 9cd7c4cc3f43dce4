format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0095e4b10b4c5c8d26d9d9bd83013bf931b950b9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 27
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
  seed: 6
  timing: emulated
result:
  id: 895786ecbf1247aca406b6c2e864ce1a
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328]
    seconds: [1.53243, 3.00719, 4.45825, 5.94552, 7.41132, 8.90294, 10.3828, 11.8444, 13.3077, 14.7985, 16.2953,
      17.7676, 19.2428]
    bytes_sent: [3662604, 7284308, 10898108, 14518170, 18125988, 21738254, 25352196, 28964978, 32569058, 36174908,
      39788540, 43394258, 47000498]
    value: [0.2724, 0.2812, 0.4182, 0.45, 0.5244, 0.5516, 0.5816, 0.6212, 0.6638, 0.6284, 0.6676, 0.6988, 0.7006]
  target_step: 416
  workers:
    compute: [18.5292, 18.5236, 18.4762, 18.5151, 18.4724, 18.4789, 18.5126, 18.524]
    transfer: [0.526003, 0.526003, 0.526003, 0.526003, 0.526003, 0.526003, 0.526003, 0.526003]
    waiting: [0.187602, 0.193136, 0.240607, 0.201716, 0.24435, 0.237905, 0.204129, 0.192818]
  checks: {lateness: 0.00523505, queueing: 0.031996, port_bytes_over_payload: 1.04702}
evaluation: {value: 0.6876}
