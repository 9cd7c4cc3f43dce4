# A run's job has whole nodes to itself, so any number may go at once.
rule:
    name:
        study.slurm_rule
    input:
        data_of_run,
    output:
        f"{ROOT}/runs/{{run}}/result.json",
    log:
        f"{ROOT}/logs/train/{{run}}.log",
    wildcard_constraints:
        run=graph.pattern(study.slurm_rule),
    resources:
        # The rule calls srun itself.
        mpi="srun",
        tasks_per_gpu=0,
        nodes=on_slurm.resource("nodes"),
        tasks=on_slurm.resource("tasks"),
        gres=on_slurm.resource("gres"),
        runtime=on_slurm.resource("runtime"),
        slurm_partition=on_slurm.resource("slurm_partition"),
        slurm_account=on_slurm.resource("slurm_account"),
        slurm_extra=on_slurm.resource("slurm_extra"),
    run:
        with logged(log[0]):
            on_slurm.train(wildcards.run)


onerror:
    if on_slurm.make_up_for_failures():
        conclude(study)
