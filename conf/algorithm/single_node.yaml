# Stock DDP inside the cluster's fastest node.
defaults: [ddp, _self_]
scope: node
python: Trainer(strategy="ddp", num_nodes=1)
