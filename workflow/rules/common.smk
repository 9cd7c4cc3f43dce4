def data_of(wildcards):
    dataset = study.runs[wildcards.run].spec.task.dataset
    return [] if dataset is None else ancient(f"{ROOT}/data/{dataset}.txt")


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
