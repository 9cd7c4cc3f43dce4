"""Importing this keeps ``TrainingArguments`` from starting a process group, which no node could rejoin.

An elastic job must have none, but the arguments are made before anybody has seen the algorithm. So where
``SYNCLAB_SECRET`` is set, they leave the process group to the Trainer, which starts it unless its algorithm
is elastic.
"""

from transformers.training_args import TrainingArguments

from synclab._after_import import call_after_import
from synclab.integrations.hf.arguments import patches

patches.defer_process_group(TrainingArguments)
call_after_import("transformers.trainer", lambda module: patches.start_process_group_late(module.Trainer))
