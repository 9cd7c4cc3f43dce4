# The same nine servers as BCube(3,2).
defaults: [nine, _self_]
network: {topology: bcube, ports: 2}
