# Which runs come next depends on the trials' results.
checkpoint tune:
    input:
        trial_results,
    output:
        report(f"{ROOT}/tuning.csv", caption="../report/tuning.rst", category="Results"),
    params:
        trials=study.trials,
    log:
        f"{ROOT}/logs/tune.log",
    run:
        with logged(log[0]):
            study.tune(Path(output[0]))
