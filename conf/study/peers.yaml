# Auto beside DDP with our lead. Here lengths below DDP's own are tried too, so that ending lower counts.
task: transformer
task.search.first: 0.75
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 50
algorithm: [auto, ddp_lead]
