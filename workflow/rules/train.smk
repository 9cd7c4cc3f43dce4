# A run's name holds a hash of its settings, so a changed setting asks for another folder.
rule train:
    input:
        data_of_run,
    output:
        f"{ROOT}/runs/{{run}}/result.json",
    log:
        f"{ROOT}/logs/train/{{run}}.log",
    wildcard_constraints:
        run=graph.pattern("train"),
    # Every core, so that nothing runs beside a timed run.
    threads: workflow.cores
    run:
        with logged(log[0]):
            study.train(wildcards.run, graph.countdown)
