def data_of(wildcards):
    dataset = study.runs[wildcards.run].spec.task.dataset
    # Fetching the data again, for some other run, must not make a finished one train again.
    if dataset is None or study.folder(wildcards.run).result.exists():
        return []
    return ancient(f"{ROOT}/data/{dataset}.txt")


def trial_results(wildcards):
    return [study.folder(run).result for run in study.trials]


def of_reported_runs(file):
    def paths(wildcards):
        if study.trials:
            checkpoints.tune.get()
        return [study.folder(run).path / file for run in study.reported()]

    return paths


def evaluate_run(run):
    study.evaluate(run)
    on_slurm.publish(run)
