"""Runs a study: snakemake --cores all --config study=NAME"""

from pathlib import Path

from synclab.lab.runs.progress import Countdown
from synclab.lab.slurm.jobs import SlurmJobs
from synclab.lab.workflow import Start, conclude, logged, open_study

study = open_study(config, leading=workflow.is_main_process)
start = Start(study, config, leading=workflow.is_main_process)
ROOT = str(study.root)
on_slurm = SlurmJobs(study)
countdown = Countdown(study.untrained)


include: "workflow/rules/common.smk"


report: "workflow/report/workflow.rst"


localrules:
    all,
    data,
    forget,
    train,
    tune,
    evaluate,
    report,


wildcard_constraints:
    run=r"[\w-]+",
    dataset=r"\w+",


# A dry run never comes here.
onstart:
    start.carry_out()
    if on_slurm.runs:
        workflow.config_settings.config_args = on_slurm.prepare()


rule all:
    input:
        f"{ROOT}/report.html",
        # Snakemake would not remake a deleted run while the report exists.
        of_reported_runs("result.json"),
        of_reported_runs("evaluation.json"),
        trial_results,
        start.before_training,
    log:
        f"{ROOT}/logs/all.log",
    run:
        with logged(log[0]):
            conclude(study)


include: "workflow/rules/data.smk"
include: "workflow/rules/forget.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/slurm.smk"
include: "workflow/rules/tune.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
