# Four mixed nodes, on links that take five balanced steps for an all-reduce of the task's gradient.
defaults: [emulated_mixed, _self_]
network: {slowness: 5}
