executor: slurm
# At most this many runs are in the queue at once.
jobs: 50
# Snakemake would ask for 1 GB, in place of the site's default for a whole node.
default-resources: [mem_mb=0, disk_mb=0]
# squeue needs no accounting database, and names a cancelled job as the executor expects.
# Jobs are polled at gaps of up to 180 s. SLURM's MinJobAge must be longer, or a job that it has forgotten is
# waited for without end.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 2
slurm-pass-command-as-script: true
slurm-keep-successful-logs: true
# A shared disk may be slow to show a node's files.
latency-wait: 90

# The rest is as in the default profile, for the rules that run on the login node.
cores: all
force-use-threads: true
keep-going: true
ignore-incomplete: true
keep-incomplete: true
rerun-triggers: [mtime, params]
scheduler: greedy
quiet: [rules, host, reason, progress]
