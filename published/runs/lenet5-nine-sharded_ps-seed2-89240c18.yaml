format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 57
spec:
  task:
    name: lenet5
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
  algorithm:
    name: sharded_ps
    strategy: {_target_: synclab.GradientSyncStrategy, route: sharded_ps, codec: null}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: c765708dd3214074a2f0522ed020ca42
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [5.33672, 10.5209, 15.7665, 20.968, 26.163, 31.3862, 36.5442, 41.7372, 46.9013]
    bytes_sent: [65394749, 130768375, 196123593, 261501799, 326885916, 392287974, 457669687, 523040773, 588423766]
    value: [0.5806, 0.6992, 0.714, 0.7546, 0.774, 0.7784, 0.7962, 0.7972, 0.8086]
  target_step: 144
  workers:
    compute: [21.5271, 21.3734, 21.4812, 21.3187, 21.4036, 21.4623, 21.4617, 21.5307, 21.5335]
    transfer: [23.8391, 23.8391, 23.8391, 23.8391, 23.8391, 23.8391, 23.8391, 23.8391, 23.8391]
    waiting: [1.53518, 1.68881, 1.58103, 1.74349, 1.65868, 1.59995, 1.60051, 1.53158, 1.52871]
  checks: {lateness: 0.000904821, queueing: 0.0480701, port_bytes_over_payload: 1.03471}
evaluation: {value: 0.7982}
