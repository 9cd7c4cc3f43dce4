def before_training(wildcards):
    # Fetching the data again, for some other run, must not make a finished one train again.
    if start.is_finished(wildcards.run):
        return []
    dataset = study.runs[wildcards.run].spec.task.dataset
    data = [] if dataset is None else [ancient(f"{ROOT}/data/{dataset}.txt")]
    return [*data, *start.before_training]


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
