format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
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
  timing: emulated
result:
  id: d36ed8e1aff746c58775d2031e6f58c1
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840]
    seconds: [0.422723, 0.802938, 1.20753, 1.58987, 1.99321, 2.37773, 2.75855, 3.15523, 3.53162, 3.92955, 4.30871,
      4.6845, 5.04566, 5.43723, 5.79802]
    bytes_sent: [7206452, 14369470, 21536730, 28695014, 35857450, 43026678, 50191480, 57345924, 64517882, 71673760,
      78841328, 85999576, 93161791, 100320519, 107476601]
    value: [0.2256, 0.2978, 0.4486, 0.4524, 0.5716, 0.6072, 0.5328, 0.6172, 0.6334, 0.6382, 0.6214, 0.6328, 0.6572,
      0.6704, 0.7032]
  target_step: 30
  workers:
    compute: [4.59537, 4.55008, 4.54767, 4.56049, 4.58318, 4.56875, 4.58707, 4.57311]
    transfer: [0.923956, 0.923956, 0.923956, 0.923956, 0.923956, 0.923956, 0.923956, 0.923956]
    waiting: [0.278694, 0.323991, 0.326399, 0.313581, 0.290892, 0.305321, 0.286994, 0.300953]
  checks: {lateness: 0.0, queueing: 0.0649218, port_bytes_over_payload: 1.03658}
evaluation: {value: 0.6905}
