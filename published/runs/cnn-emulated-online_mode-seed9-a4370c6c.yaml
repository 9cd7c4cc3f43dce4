format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 24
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
  seed: 9
  timing: emulated
result:
  id: 3c389a8de29d4cb5ba07e2820bee5442
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072]
    seconds: [1.45828, 2.89463, 4.34624, 5.79535, 7.23879, 8.69595, 10.1419, 11.5877, 13.0493, 14.4994, 15.9627,
      17.4309]
    bytes_sent: [3658380, 7276308, 10886590, 14497460, 18104756, 21713864, 25337350, 28944862, 32551774, 36157888,
      39770465, 43383247]
    value: [0.306, 0.365, 0.5058, 0.4458, 0.5224, 0.5778, 0.5836, 0.6272, 0.6256, 0.6536, 0.6378, 0.7036]
  target_step: 384
  workers:
    compute: [16.8515, 16.9143, 16.8459, 16.889, 16.9324, 16.8938, 16.8823, 16.8642]
    transfer: [0.37814, 0.37814, 0.37814, 0.37814, 0.37814, 0.37814, 0.37814, 0.37814]
    waiting: [0.201255, 0.138408, 0.20689, 0.163801, 0.120314, 0.158908, 0.170482, 0.188605]
  checks: {lateness: 0.00206328, queueing: 0.0335511, port_bytes_over_payload: 1.04736}
evaluation: {value: 0.6856}
