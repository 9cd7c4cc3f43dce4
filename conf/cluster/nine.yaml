# The nine servers of BML's paper. Two cores keep up with nine links of this rate.
launcher: emulated
nodes: 9
network: {topology: switch, ports: 1, bandwidth: 25 Mbit/s, latency: 0 ms}
