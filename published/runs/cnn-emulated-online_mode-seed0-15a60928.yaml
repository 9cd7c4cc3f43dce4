format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 26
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
  timing: emulated
result:
  id: efe180ceaf364bbe8189f3cd6cc97dc8
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584]
    seconds: [1.49772, 2.94492, 4.41347, 5.86707, 7.30859, 8.75506, 10.203, 11.6641, 13.147, 14.5974, 16.0508, 17.4997,
      18.9541, 20.4176]
    bytes_sent: [3661242, 7285386, 10899156, 14510222, 18116864, 21722918, 25334802, 28942704, 32547366, 36152754,
      39770294, 43383604, 46987960, 50623284]
    value: [0.2032, 0.3516, 0.3622, 0.457, 0.574, 0.5328, 0.553, 0.5996, 0.661, 0.6648, 0.6464, 0.6792, 0.6998,
      0.701]
  target_step: 448
  workers:
    compute: [19.8333, 19.7561, 19.8659, 19.8084, 19.7458, 19.7227, 19.7377, 19.7165]
    transfer: [0.400725, 0.400725, 0.400725, 0.400725, 0.400725, 0.400725, 0.400725, 0.400725]
    waiting: [0.183491, 0.260755, 0.15091, 0.208451, 0.270986, 0.29409, 0.279108, 0.300316]
  checks: {lateness: 0.00175448, queueing: 0.0347718, port_bytes_over_payload: 1.04734}
evaluation: {value: 0.6899}
