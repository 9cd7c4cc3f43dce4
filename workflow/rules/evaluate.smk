rule evaluate:
    input:
        f"{ROOT}/runs/{{run}}/result.json",
    output:
        f"{ROOT}/runs/{{run}}/evaluation.json",
    log:
        f"{ROOT}/logs/evaluate/{{run}}.log",
    run:
        with logged(log[0]):
            evaluate_run(wildcards.run)
