# Scores the run's model on the test split. With `steps`, that is the deciding training's model.
rule evaluate:
    input:
        result_to_evaluate,
    output:
        f"{ROOT}/runs/{{run}}/evaluation.json",
    log:
        f"{ROOT}/logs/evaluate/{{run}}.log",
    priority: BEFORE_TRAININGS
    run:
        with logged(log[0]):
            evaluate_run(wildcards.run)
