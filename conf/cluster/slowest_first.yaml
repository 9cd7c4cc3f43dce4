# The mixed nodes the other way round, so that the slowest holds a partition's first and largest shard.
defaults: [emulated, _self_]
speeds: [0.25, 0.5, 1, 1]
