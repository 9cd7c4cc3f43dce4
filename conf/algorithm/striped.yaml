# Exact gradients round a ring on each port. An emulated cluster with one port gets a second network.
wiring: {topology: switch, ports: 2}
strategy:
  _target_: synclab.GradientSyncStrategy
  route:
    _target_: synclab.routes.Striped
    interfaces: auto
  codec: null
