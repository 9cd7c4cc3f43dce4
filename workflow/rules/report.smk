rule report:
    input:
        of_reported_runs("evaluation.json"),
        [f"{ROOT}/tuning.csv"] if study.trials else [],
    output:
        report(f"{ROOT}/report.html", caption="../report/page.rst", category="Results"),
        report(f"{ROOT}/summary.csv", caption="../report/summary.rst", category="Results"),
        f"{ROOT}/ranking.txt",
    params:
        runs=list(study.runs),
        # What the page shows of a run can change without the run itself changing.
        shown=[repr((run.swept, run.spec.algorithm, run.paper, run.trial)) for run in study.runs.values()],
    log:
        f"{ROOT}/logs/report.log",
    run:
        with logged(log[0]):
            study.report()
