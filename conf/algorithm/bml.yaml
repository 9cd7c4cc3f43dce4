# Exact gradients by BML. An emulated cluster with one port is rewired as a BCube for it.
wiring: {topology: bcube, ports: 2}
strategy:
  _target_: synclab.BMLStrategy
  interfaces: auto
  codec: null
