format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 16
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
    name: batch_mode
    strategy: {_target_: synclab.GradientSyncStrategy}
  cluster:
    name: emulated
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: 1180813f138e4a99a2f29086a046679f
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840]
    seconds: [0.38805, 0.772924, 1.15332, 1.56241, 1.94616, 2.32378, 2.69266, 3.0745, 3.47753, 3.85313, 4.2356,
      4.62287, 5.02156, 5.41026, 5.78158]
    bytes_sent: [7201430, 14371678, 21526056, 28683740, 35837866, 42993558, 50157508, 57313866, 64466648, 71625334,
      78782760, 85938920, 93116588, 100269118, 107434670]
    value: [0.2284, 0.523, 0.4296, 0.4788, 0.5312, 0.552, 0.5186, 0.6102, 0.6086, 0.6528, 0.6712, 0.618, 0.6586,
      0.661, 0.7028]
  target_step: 30
  workers:
    compute: [4.605, 4.6031, 4.55551, 4.53305, 4.57234, 4.55518, 4.60438, 4.62044]
    transfer: [0.880998, 0.880998, 0.880998, 0.880998, 0.880998, 0.880998, 0.880998, 0.880998]
    waiting: [0.295579, 0.297484, 0.345076, 0.36753, 0.328241, 0.345397, 0.296206, 0.280145]
  checks: {lateness: 0.0, queueing: 0.0665499, port_bytes_over_payload: 1.03628}
evaluation: {value: 0.6809}
