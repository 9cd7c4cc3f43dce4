"""The contract suite on every strategy, and on parts that it must fault."""

import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from pytorch_lightning.strategies import DDPStrategy

import synclab
from tests.strategies.variants import NAMES, VARIANTS
from tests.support import HANG_SECONDS, check, survivors

# Variants share most of their code with a named strategy, so they get the cases that tell them apart.
TELLING = (
    "plain",
    "sparse",
    "one_device",
    "batch_norm",
    "overflow",
    "unfrozen",
    "resume_in_mid",
    "streams_of",
)
SHORTENED = ("boa", "mean_fusion", "partial_averaging")
COVERED_BY_OTHERS = ("gradient_sync", "bml", "synclab", "local_sgd", "diloco", "sparse_loco")
RECUTTING = {
    "a_shard_of_its_own",
    "streams",
    "five_and_seven_batches",
    "streams_of_five_and_seven_batches",
    "several_training_loaders",
    "a_step_that_fetches_its_batch",
}
APART = {"a_sharded_optimiser"}
UNEQUAL_STEPS = APART | {"a_step_that_fetches_its_batch"}
REFUSED = {
    "bml": {"sparse_gradients"},
    "boa": RECUTTING,
    "model_averaging": APART,
    "local_sgd": APART,
    "diloco": APART,
    "sparse_loco": APART,
    "one_shot": APART,
    "overlap": APART,
    "partial_averaging": APART,
    "warm_up": APART | {"sparse_gradients"},
    "batch_balance": RECUTTING | APART,
    "step_balance": UNEQUAL_STEPS,
    "mean_fusion": UNEQUAL_STEPS,
    "delta_fusion": UNEQUAL_STEPS,
    "backup_workers": UNEQUAL_STEPS
    | {"manual_optimisation_with_two_optimisers", "optimisers_that_take_turns"},
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.slow(keep="gradient_sync|boa|diloco|mean_fusion|partial_averaging|auto_lossy|elastic_auto_lossy")
def test_no_case_fails_and_only_those_in_the_docs_are_refused(name, pytestconfig):
    part, promises = VARIANTS[name]
    hurried = pytestconfig.getoption("selection") and name in SHORTENED
    whole = name in NAMES and name not in COVERED_BY_OTHERS and not hurried
    whole |= name.startswith("elastic_") and not pytestconfig.getoption("selection")
    report = check(part, **promises, only="" if whole else TELLING)
    assert report
    ran = {outcome.case for outcome in report.outcomes}
    refused = {each.case for each in report.outcomes if each.status == "refused"}
    assert refused == REFUSED.get(name.removeprefix("elastic_"), set()) & ran


def test_the_other_namespace():
    assert check(synclab.lightning.MeanFusionStrategy, only=["plain", "exponential"])


class Unsynchronised(DDPStrategy):
    def configure_ddp(self):
        pass


class Hanging(DDPStrategy):
    def on_train_start(self):
        time.sleep(HANG_SECONDS * self.global_rank)


class Forgetful(synclab.codecs.TopK):
    def exchange(self, values, error, layout, route):
        super().exchange(values, error, layout, route)
        error.zero_()


class Miscounting(synclab.routes.Native):
    def sum(self, flat):
        super().sum(flat[:1000])


@pytest.mark.parametrize(
    ("part", "options", "cause"),
    [
        (Unsynchronised, {"only": "plain"}, "the ranks differ in their weights"),
        (
            partial(synclab.ModelAveragingStrategy, every=4),
            {"only": "plain", "exact": True},
            "not one process's",
        ),
        (DDPStrategy, {"only": "resume_in_mid", "repeatable": True}, "not the unbroken one"),
        (Hanging, {"only": "plain", "timeout": 1}, "hung for 1 s"),
        (Forgetful, {"only": "nothing_is_lost"}, "neither sent nor kept"),
        (Miscounting(), {"only": "on_unequal_nodes"}, "the sum of 1001 values"),
    ],
    ids=["unsynchronised", "inexact", "ddp", "hanging", "forgetful", "miscounting"],
)
@pytest.mark.slow(keep="unsynchronised|ddp|forgetful")
def test_a_broken_part_fails_with_the_cause_and_leaves_no_process(part, options, cause):
    check("fp16", only="stated_cost")
    before = set(psutil.Process().children(recursive=True))
    report = check(part, **options)
    assert not report and cause in repr(report)
    assert not survivors(set(psutil.Process().children(recursive=True)) - before)


@pytest.mark.parametrize(
    ("part", "options", "message"),
    [
        ("boaa", {}, "Did you mean 'boa'"),
        ("boa", {"only": "plain_trainign"}, "Did you mean 'plain_training'"),
        (lambda: None, {}, "top of a module"),
        (dict, {}, "a parallel strategy, a codec or a route"),
        (synclab.GradientSyncStrategy(), {}, "functools.partial"),
    ],
)
def test_what_cannot_be_checked_is_refused(part, options, message):
    with pytest.raises(ValueError, match=message):
        synclab.testing.check(part, **options)


@pytest.mark.slow
def test_the_command_checks_a_codec_in_the_working_folder(workdir):
    (workdir / "mine.py").write_text("from synclab.codecs import Int8\nclass Mine(Int8):\n    pass\n")
    command = [sys.executable, "-m", "synclab.testing", "mine:Mine", "--only", "loss_scale"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert finished.returncode == 0 and "1 passed, 0 refused, 0 failed" in finished.stdout, finished.stderr
