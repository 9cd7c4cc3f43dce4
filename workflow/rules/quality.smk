# The time to DDP's quality, for a task with `steps`.


# One training of a fixed length: DDP's, which sets the target, a few timed steps, or a length that a search
# tries. It is one job, however many runs need it.
rule train_shared:
    input:
        data_of_training,
    output:
        f"{STORE}/{{training}}/result.json",
    log:
        f"{ROOT}/logs/train_shared/{{training}}.log",
    priority: priority_of_training
    # Every core, so that nothing runs beside a timed training.
    threads: workflow.cores
    run:
        with logged(log[0]):
            graph.train_shared(wildcards.training)


# Ends a wave of trainings, and lists them. Their losses decide which lengths the next wave holds.
checkpoint search:
    input:
        trainings_of_wave,
    output:
        f"{ROOT}/search/{{cohort}}-{{wave}}.txt",
    log:
        f"{ROOT}/logs/search/{{cohort}}-{{wave}}.log",
    priority: BEFORE_TRAININGS
    run:
        with logged(log[0]):
            list_files(input, output[0])


# Works a run's result out from its trainings, and copies the deciding model into the run's folder.
rule measure:
    input:
        trainings_of_run,
    output:
        f"{ROOT}/runs/{{run}}/result.json",
    log:
        f"{ROOT}/logs/measure/{{run}}.log",
    wildcard_constraints:
        run=graph.pattern("measure"),
    priority: BEFORE_TRAININGS
    threads: workflow.cores
    run:
        with logged(log[0]):
            study.train(wildcards.run, graph.countdown, store=graph.store)
