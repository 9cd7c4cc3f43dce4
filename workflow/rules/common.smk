# The rules' helpers. src/synclab/lab/job_graph.py says what each job needs.


def data_of_run(wildcards):
    return graph.inputs_of_train(wildcards.run)


def data_of_training(wildcards):
    return graph.inputs_of_train_shared(wildcards.training)


def priority_of_training(wildcards):
    return graph.priority_of_train_shared(wildcards.training)


def trainings_of_wave(wildcards):
    return graph.inputs_of_search(int(wildcards.cohort), int(wildcards.wave))


def trainings_of_run(wildcards):
    return graph.inputs_of_measure(wildcards.run, checkpoints.search)


def result_to_evaluate(wildcards):
    result = str(study.folder(wildcards.run).result)
    # A copied result may look newer than its evaluation. A new result deletes the old evaluation itself.
    return ancient(result) if graph.is_finished(wildcards.run) else result


def trial_results(wildcards):
    return graph.files_of(study.trials, "result.json")


def of_reported_runs(file):
    def paths(wildcards):
        if study.trials:
            checkpoints.tune.get()
        return graph.files_of(study.reported(), file)

    return paths


def list_files(files, listing):
    write_text(Path(listing), "".join(f"{file}\n" for file in files))


def evaluate_run(run):
    study.evaluate(run)
    on_slurm.publish(run)
