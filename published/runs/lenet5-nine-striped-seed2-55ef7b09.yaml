format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
    name: striped
    strategy:
      _target_: synclab.GradientSyncStrategy
      route: {_target_: synclab.routes.Striped, interfaces: auto}
      codec: null
    wiring: {ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: 0c6119a04eda4149ab4299063f9708dd
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [3.82277, 7.62087, 11.392, 15.1838, 18.9691, 22.7445, 26.5173, 30.3175, 34.1218]
    bytes_sent: [66107690, 132230825, 198374021, 264475019, 330592457, 396711227, 462838723, 528980383, 595101753]
    value: [0.5806, 0.6992, 0.714, 0.7546, 0.774, 0.7772, 0.7962, 0.7988, 0.8076]
  target_step: 144
  workers:
    compute: [21.452, 21.4113, 21.3567, 21.3263, 21.433, 21.2914, 21.2859, 21.4599, 21.3668]
    transfer: [11.2467, 11.2467, 11.2467, 11.2467, 11.2467, 11.2467, 11.2467, 11.2467, 11.2467]
    waiting: [1.42311, 1.46384, 1.51842, 1.54885, 1.44214, 1.58371, 1.58918, 1.41521, 1.50829]
  checks: {lateness: 0.0, queueing: 0.0678835, port_bytes_over_payload: 1.04644}
evaluation: {value: 0.7987}
