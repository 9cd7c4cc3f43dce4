# The cluster's fastest device, alone.
baseline: true
scope: device
strategy: null
python: Trainer(devices=1)
