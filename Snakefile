"""Runs a study: snakemake --cores all --config study=NAME

A task with a target:  data -> train -> evaluate -> report
A task with steps:     data -> train_shared -> search (in waves) -> measure -> evaluate -> report
With tuning, the trials come first, and `tune` chooses the runs that follow.
"""

from pathlib import Path

from synclab.lab.files import write_text
from synclab.lab.quality.trainings import STORE
from synclab.lab.slurm.jobs import SlurmJobs
from synclab.lab.workflow import begin, conclude, logged, open_study

study, graph = open_study(config, workflow)
ROOT = str(study.root)
on_slurm = SlurmJobs(study)
# The short jobs that finish a run go before the next training, whose priority is 1 at most.
BEFORE_TRAININGS = 2


include: "workflow/rules/common.smk"


report: "workflow/report/workflow.rst"


localrules:
    all,
    data,
    train,
    train_shared,
    search,
    measure,
    tune,
    evaluate,
    report,


wildcard_constraints:
    run=r"[\w-]+",
    training=r"[\w-]+",
    dataset=r"\w+",
    cohort=r"\d+",
    wave=r"\d+",


# A dry run never comes here.
onstart:
    begin(study)
    if on_slurm.runs:
        workflow.config_settings.config_args = on_slurm.prepare()


rule all:
    input:
        # Snakemake would not remake a deleted run while the report exists.
        trial_results,
        of_reported_runs("result.json"),
        of_reported_runs("evaluation.json"),
        f"{ROOT}/report.html",
    log:
        f"{ROOT}/logs/all.log",
    run:
        with logged(log[0]):
            conclude(study)


include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/quality.smk"
include: "workflow/rules/slurm.smk"
include: "workflow/rules/tune.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
