# Machines in different places: the time to DDP's quality where links are unequal.
task: transformer
seed: [0, 1, 2]
cluster: [one_slow_link, two_sites]
algorithm: auto
