rule report:
    input:
        [study.folder(run).evaluation for run in study.runs],
    output:
        f"{ROOT}/report.html",
        f"{ROOT}/summary.csv",
        f"{ROOT}/ranking.txt",
    params:
        # What the page shows of a run can change without the run itself changing.
        shown=[repr((run.swept, run.spec.algorithm)) for run in study.runs.values()],
    log:
        f"{ROOT}/logs/report.log",
    run:
        with logged(log[0]):
            study.report()
