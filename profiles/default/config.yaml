cores: all
# Jobs share one import of PyTorch, through a fork server in Snakemake's own process.
force-use-threads: true
keep-going: true
# Every output appears whole or not at all, so one that exists is finished, whatever became of its job.
ignore-incomplete: true
keep-incomplete: true
# Not `input`: a finished run no longer asks for its data, and would count as changed.
rerun-triggers: [mtime, params]
scheduler: greedy
# Runs report their own progress, and the ranking comes last.
quiet: [rules, host, reason, progress]
