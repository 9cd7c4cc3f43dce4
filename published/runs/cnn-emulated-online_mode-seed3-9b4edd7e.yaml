format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ade46de3f40751476ee7934b8ab98a5e69c1866f, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 3
  timing: emulated
result:
  id: 8ff312ec045f499a95ae974223a893ea
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328]
    seconds: [1.52761, 3.00864, 4.49807, 6.05143, 7.52542, 9.02298, 10.508, 11.982, 13.4422, 14.9011, 16.3578, 17.8223,
      19.2836]
    bytes_sent: [3659406, 7286244, 10903752, 14520130, 18129742, 21747880, 25359879, 28964013, 32568411, 36178412,
      39788894, 43394612, 46998218]
    value: [0.104, 0.5104, 0.4496, 0.4206, 0.5626, 0.5656, 0.6, 0.606, 0.6118, 0.627, 0.6456, 0.6636, 0.7068]
  target_step: 416
  workers:
    compute: [18.5998, 18.4876, 18.5648, 18.5379, 18.4536, 18.4936, 18.5389, 18.5779]
    transfer: [0.446486, 0.446486, 0.446486, 0.446486, 0.446486, 0.446486, 0.446486, 0.446486]
    waiting: [0.237303, 0.349506, 0.272315, 0.29922, 0.383496, 0.343557, 0.298273, 0.259248]
  checks: {lateness: 0.00857761, queueing: 0.0316709, port_bytes_over_payload: 1.0472}
evaluation: {value: 0.6827}
