rule data:
    output:
        f"{ROOT}/data/{{dataset}}.txt",
    log:
        f"{ROOT}/logs/data/{{dataset}}.log",
    threads: workflow.cores
    run:
        with logged(log[0]):
            study.fetch_data(wildcards.dataset, Path(output[0]))
