# Three workstations, one of them older, on Wi-Fi.
nodes: 3
speeds: [1, 1, 0.5]
network: {bandwidth: 30 Mbit/s}
