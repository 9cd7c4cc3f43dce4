# Four equal nodes. The first, which holds a partition's largest shard, is killed and is away for 5 s.
defaults: [emulated, _self_]
faults: [{kind: kill, node: 0, start: 8 s, end: 13 s}]
coordinator: true
