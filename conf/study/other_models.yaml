# The headline's race with a convolutional network under SGD, and with an LSTM.
task: [resnet_sgd, lstm]
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 20
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published]
