"""Loops that skip steps, edit weights and meet bad batches, against the rule of rounds in one process."""

import copy
import math
import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
import schedulefree
import torch
import torch.distributed as dist
import transformers
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.nn.functional import mse_loss

import synclab
import synclab.hf
from synclab.algorithms import Auto, DiLoCo, PartialAveraging
from synclab.groups import roll_call
from synclab.integrations.hf.patches import agreed_model
from tests.integrations.doors import quietly, training_arguments
from tests.support import Toy, assert_close, assert_same_bits, batch, fit, network, on_ranks, weights

RANKS = 2
STEPS = 14
EVERY = 4
VALIDATED_STEP = 6
SAVED_STEP = 9
BOUND = 0.05
SPOILS = 1e6, math.nan
EARLIER = {name: 0.5 * value for name, value in weights(network()).items()}
ALGORITHMS = {
    "rounds": partial(DiLoCo, every=EVERY),
    "int4": partial(DiLoCo, every=EVERY, codec="int4"),
    "overlap": partial(DiLoCo, every=EVERY, codec="int4", overlap=True),
    "partial": partial(PartialAveraging, every=2),
    "auto": partial(Auto, lossy=True),
}


def nothing(*_):
    pass


@dataclass
class Program:
    """What a user's code does beside training, whichever door it goes through."""

    after_step: object = nothing
    in_validation: object = nothing
    nan_at: tuple = ()
    """The steps at which rank 1's batch is NaN."""
    norm: bool = False
    models: dict = field(default_factory=dict)
    """Those that were validated, saved and kept."""

    def loss(self, model, step):
        inputs, targets = batch(dist.get_rank(), step)
        is_nan = dist.get_rank() == 1 and step in self.nan_at
        return mse_loss(model(inputs * math.nan if is_nan else inputs), targets)

    def validate(self, net, step):
        self.models[f"validated at {step}"] = weights(net)
        if step == VALIDATED_STEP:
            self.in_validation(net)


def by_the_rule(skipped=(), load=None, keeps_momentum=True):
    """DiLoCo as published. After a load of the agreed model it starts afresh."""
    nets = [network() for _ in range(RANKS)]
    theta = weights(nets[0])
    momenta = dict.fromkeys(theta, 0)

    def mean():
        return {name: sum(weights(net)[name] for net in nets) / RANKS for name in theta}

    for step in range(STEPS):
        for rank, net in enumerate(nets):
            if rank != 1 or step not in skipped:
                inputs, targets = batch(rank, step)
                net.zero_grad()
                mse_loss(net(inputs), targets).backward()
                torch.optim.SGD(net.parameters(), 0.1).step()
        ends_round = (step + 1) % EVERY == 0
        loads = load is not None and step + 1 == VALIDATED_STEP
        if ends_round:
            for name, value in mean().items():
                delta = theta[name] - value
                momenta[name] = 0.9 * momenta[name] + delta
                theta[name] = theta[name] - 0.7 * (delta + 0.9 * momenta[name])
        if loads or (not keeps_momentum and step + 1 == 2 * EVERY):
            theta = dict(load) if loads else mean()
            momenta = dict.fromkeys(theta, 0)
        if ends_round or loads:
            for net in nets:
                net.load_state_dict(theta)
    return mean()


def in_a_loop(_context, algorithm, program, scaler=None):
    net = network(program.norm)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    sync = synclab.attach(net, optimizer, algorithm)
    for step in sync.shard(range(STEPS), split=False):
        optimizer.zero_grad()
        scaler.scale(program.loss(sync.model, step)).backward()
        scaler.step(optimizer)
        scaler.update()
        program.after_step(net, sync.step)
        if sync.step % VALIDATED_STEP == 0:
            with sync.consensus():
                program.validate(net, sync.step)
        if sync.step == SAVED_STEP:
            sync.save("loop")
            program.models["saved"] = dict(torch.load("loop/checkpoint.pt")["model"])
    sync.finish()
    return program.models | {"kept": weights(net)}


class Programmed(Toy):
    def __init__(self, program):
        super().__init__(norm=program.norm)
        self.program = program

    def training_step(self, _batch, index):
        loss = self.program.loss(self.net, index)
        return loss if loss.isfinite() else None

    def optimizer_step(self, epoch, index, *arguments):
        super().optimizer_step(epoch, index, *arguments)
        self.program.after_step(self.net, index + 1)

    def on_validation_epoch_end(self):
        self.program.validate(self.net, self.global_step)


class Manual(Programmed):
    def __init__(self, program):
        super().__init__(program)
        self.automatic_optimization = False

    def training_step(self, _batch, index):
        self.optimizers().zero_grad()
        self.manual_backward(self.program.loss(self.net, index))
        if has_finite_gradients(self):
            self.optimizers().step()


def has_finite_gradients(net):
    return all(each.grad is not None and each.grad.isfinite().all() for each in net.parameters())


def in_lightning(context, algorithm, program, kind=Programmed):
    module = kind(program)
    saver = ModelCheckpoint(
        "lightning", "{step}", every_n_train_steps=SAVED_STEP, enable_version_counter=False
    )
    flags = {"callbacks": [saver], "enable_checkpointing": True, "val_check_interval": VALIDATED_STEP}
    trainer = fit(context, synclab.SyncStrategy(algorithm), module, STEPS, validate=True, **flags)
    assert trainer.global_step == STEPS
    saved = torch.load(saver.best_model_path)["state_dict"]
    program.models["saved"] = {name.removeprefix("net."): value for name, value in saved.items()}
    return program.models | {"kept": weights(module.net)}


def in_the_trainer(context, algorithm, program, make_optimizer=torch.optim.SGD, resume=None, **flags):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = network()

        def forward(self, labels):
            return {"loss": program.loss(self.net, trainer.state.global_step)}

    class Calling(transformers.TrainerCallback):
        def on_optimizer_step(self, _arguments, state, *_, **__):
            program.after_step(model.net, state.global_step + 1)

        def on_evaluate(self, _arguments, state, *_, **__):
            program.validate(model.net, state.global_step)

    model = Model()
    flags |= {
        "max_grad_norm": 0,
        "lr_scheduler_type": "constant",
        "eval_strategy": "steps",
        "eval_steps": VALIDATED_STEP,
    }
    data = [{"labels": 0}] * 8 * RANKS * STEPS
    trainer = synclab.hf.Trainer(
        model,
        training_arguments(context, max_steps=STEPS, **flags),
        train_dataset=data,
        eval_dataset=data[:RANKS],
        optimizers=(make_optimizer(model.parameters(), 0.1), None),
        callbacks=[Calling()],
        algorithm=algorithm,
    )
    quietly(trainer).train(resume)
    return program.models | {"kept": weights(model.net)}


DOORS = {"loop": in_a_loop, "lightning": in_lightning, "hf": in_the_trainer}


def skipping(algorithm, style):
    """Rank 1's NaN falls on the first step, on one that ends a round, on a validated one and on the last."""
    accumulate = 2 if "accumulates" in style else 1
    net = network()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    program = Program(nan_at=(0, 3, 5, STEPS - 1))
    sync = synclab.attach(net, optimizer, algorithm)
    for number, _ in enumerate(sync.shard(range(accumulate * STEPS), split=False)):
        step, part = divmod(number, accumulate)
        if part == 0:
            optimizer.zero_grad()
        is_last = part == accumulate - 1
        with sync.no_sync() if "no_sync" in style and not is_last else nullcontext():
            loss = program.loss(sync.model, step) / accumulate
            if loss.isfinite() or "by the loss" not in style:
                loss.backward()
        usable = torch.tensor(int(has_finite_gradients(net)))
        if "together" in style:
            dist.all_reduce(usable, dist.ReduceOp.MIN)
        if is_last and usable:
            optimizer.step()
        if "logs" in style:
            dist.all_reduce(loss.detach())
        if is_last and "validates" in style and sync.step == VALIDATED_STEP:
            with sync.consensus():
                pass
    sync.finish()
    return sync.step, weights(net)


STYLES = [
    "validates",
    "by the loss, validates",
    "logs",
    "accumulates",
    "accumulates, no_sync",
]


def load_earlier(net):
    net.load_state_dict(EARLIER)


def loading_after(spoil):
    def after_step(net, step):
        for name, parameter in net.named_parameters():
            if step == 2 and dist.get_rank() == 1:
                parameter.data *= spoil
            if step == VALIDATED_STEP:
                parameter.data.copy_(EARLIER[name])

    return Program(after_step=after_step)


def constrain(net, _step):
    net[0].weight.data[:, ::2] = 0
    net[2].weight.data.clamp_(-BOUND, BOUND)
    magnitudes = net[4].weight.data.abs()
    net[4].weight.data[magnitudes <= magnitudes.median()] = 0


def normalise(net, _step):
    net[0].weight.data /= net[0].weight.data.norm(dim=1, keepdim=True)
    net[2].weight.data /= net[2].weight.data.norm(dim=0, keepdim=True)


def schedule_free(nesting):
    """``nesting`` lists what follows each other at a validation."""
    net = network()
    optimizer = schedulefree.SGDScheduleFree(net.parameters(), 0.1)
    optimizer.train()
    sync = synclab.attach(net, optimizer, ALGORITHMS["rounds"]())
    for step in sync.shard(range(STEPS), split=False):
        optimizer.zero_grad()
        Program().loss(sync.model, step).backward()
        optimizer.step()
        consensus = sync.consensus()
        actions = {"(": consensus.__enter__, ")": partial(consensus.__exit__, None, None, None)}
        actions |= {"eval": optimizer.eval, "train": optimizer.train}
        for action in nesting.split() if (step + 1) % VALIDATED_STEP == 0 else ():
            actions[action]()
    sync.finish()
    return weights(net)


NESTINGS = ["eval ( ) train", "( eval train )", "( eval ) train", "eval ( train )"]


def resumed_after_a_load_in_validation():
    finals = []
    for resumes in (False, True):
        net = network()
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        sync = synclab.attach(net, optimizer, ALGORITHMS["rounds"]())
        if resumes:
            sync.load("loaded")
        for step in sync.shard(range(STEPS), split=False):
            optimizer.zero_grad()
            Program().loss(sync.model, step).backward()
            optimizer.step()
            if sync.step == VALIDATED_STEP:
                with sync.consensus():
                    load_earlier(net)
                    sync.save("loaded")
        sync.finish()
        finals.append(weights(net))
    return finals[1]


def saved_in_the_first_round(every):
    net = network()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    sync = synclab.attach(net, optimizer, synclab.algorithms.LocalSGD(every=every))
    for step in sync.shard(range(2), split=False):
        Program().loss(sync.model, step).backward()
        optimizer.step()
    own = weights(net)
    sync.save("first")
    assert_same_bits([own, weights(net)])
    sync.finish()
    return own, dict(torch.load("first/checkpoint.pt")["model"])


def with_a_spoilt_buffer(name):
    """One that belongs to no norm layer."""
    net = network()
    net.register_buffer("average", torch.zeros(()))
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    sync = synclab.attach(net, optimizer, ALGORITHMS[name]())
    for step in sync.shard(range(VALIDATED_STEP), split=False):
        Program().loss(sync.model, step).backward()
        net.average += math.nan if (dist.get_rank(), step) == (1, 2) else 1
        optimizer.step()
    with sync.consensus():
        pass
    has_recovered = is_finite(weights(net))
    sync.finish()
    return has_recovered, float(net.average)


def all_programs(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    # Only so that a rank which skips a step need not wait a second for its answer.
    roll_call._SECONDS_BETWEEN_NOTES = 0.02
    runs = {}

    def run(label, door, name, program, **more):
        runs[label, door, name] = DOORS[door](context, ALGORITHMS[name](), copy.deepcopy(program), **more)

    for style in STYLES:
        runs["skips", style, "rounds"] = skipping(ALGORITHMS["rounds"](), style)
    for name in ("overlap", "partial"):
        runs["skips", "logs, validates", name] = skipping(ALGORITHMS[name](), "logs, validates")
    for name in ("rounds", "auto"):
        runs["skips", "together", name] = skipping(ALGORITHMS[name](), "together")
    run("returns None", "lightning", "rounds", Program(nan_at=(0, 3, 5)))
    run("skips by hand", "lightning", "rounds", Program(nan_at=(0, 3, 5)), kind=Manual)
    for door in DOORS:
        run("loads in validation", door, "rounds", Program(in_validation=load_earlier))
        run("loads after a NaN", door, "rounds", loading_after(math.nan))
        run("constrains", door, "int4", Program(after_step=constrain))
        run("constrains", door, "partial", Program(after_step=constrain))
    run("constrains", "lightning", "overlap", Program(after_step=constrain))
    for name in ("int4", "partial"):
        run("normalises", "loop", name, Program(after_step=normalise))
    for name in ("int4", "overlap", "partial"):
        for spoil in SPOILS:
            run(f"loads after {spoil}", "loop", name, loading_after(spoil))
            program = loading_after(spoil)
            program.in_validation = load_earlier
            run(f"loads in validation after {spoil}", "loop", name, program)
    for name in ("rounds", "overlap", "partial"):
        scaler = torch.amp.GradScaler("cpu")
        run("overflows", "loop", name, Program(nan_at=(0, 7), norm=True), scaler=scaler)
        runs["spoils a buffer", name] = with_a_spoilt_buffer(name)
    run("overflows", "lightning", "rounds", Program(nan_at=(8,), norm=True))
    for nesting in ("", *NESTINGS):
        runs["schedule-free", nesting] = schedule_free(nesting)
    run("schedule-free", "hf", "rounds", Program(), make_optimizer=schedulefree.SGDScheduleFree)
    run("saves", "hf", "rounds", Program(), save_strategy="steps", save_steps=SAVED_STEP)
    if context.worker.rank == 0:
        # The last save is cut short.
        Path(f"out/checkpoint-{STEPS}/trainer_state.json").unlink()
    dist.barrier()
    run("resumes", "hf", "rounds", Program(), resume=True)
    # Only rank 1 finds the best checkpoint, as when it has led an elastic job from a disk of its own.
    with patch.object(agreed_model, "has_checkpoint", return_value=context.worker.rank == 1):
        best = {"load_best_model_at_end": True, "greater_is_better": True, "save_strategy": "steps"}
        run("keeps the best", "hf", "rounds", Program(), save_steps=VALIDATED_STEP, **best)
    runs["resumed"] = resumed_after_a_load_in_validation()
    return runs, [saved_in_the_first_round(every) for every in (500, "end")]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("loops"))
        return on_ranks(RANKS, all_programs)


@pytest.fixture(scope="module")
def runs(ranks):
    return ranks[0][0]


def labelled(runs, label):
    found = [outcome for key, outcome in runs.items() if key[0] == label]
    assert found
    return found


def is_finite(model):
    return all(value.isfinite().all() for value in model.values())


def test_all_ranks_validate_and_keep_one_model_and_count_the_same_steps(ranks):
    for key in ranks[0][0]:
        first, *others = (runs[key] for runs, _ in ranks)
        for other in others:
            torch.testing.assert_close(other, first, rtol=0, atol=0, equal_nan=True, msg=str(key))


@pytest.mark.parametrize("style", STYLES)
def test_a_step_that_one_rank_skips_counts_and_the_others_train_on(runs, style):
    steps, final = runs["skips", style, "rounds"]
    assert steps == STEPS
    assert_close(final, by_the_rule(skipped=(0, 3, 5, STEPS - 1)))


@pytest.mark.parametrize("label", ["returns None", "skips by hand"])
def test_so_it_does_under_lightning(runs, label):
    assert_close(runs[label, "lightning", "rounds"]["kept"], by_the_rule(skipped=(0, 3, 5)))


def test_so_it_does_with_fragments_but_a_step_that_all_skip_is_none_as_under_ddp(runs):
    for name in ("overlap", "partial"):
        assert runs["skips", "logs, validates", name][0] == STEPS
    for name in ("rounds", "auto"):
        assert runs["skips", "together", name][0] == STEPS - 4
    assert all(is_finite(final) for _, final in labelled(runs, "skips"))


@pytest.mark.parametrize("door", DOORS)
def test_training_goes_on_from_weights_that_were_loaded_in_a_validation(runs, door):
    assert_close(runs["loads in validation", door, "rounds"]["kept"], by_the_rule(load=EARLIER))


def test_so_it_does_after_a_checkpoint_from_within_that_validation(runs):
    assert_close(runs["resumed"], by_the_rule(load=EARLIER))


@pytest.mark.parametrize("door", DOORS)
def test_the_round_in_which_weights_are_loaded_after_a_nan_ends_with_their_plain_mean(runs, door):
    models = runs["loads after a NaN", door, "rounds"]
    assert_same_bits([models[f"validated at {VALIDATED_STEP}"], EARLIER])
    assert_close(models["kept"], by_the_rule(load=EARLIER, keeps_momentum=False))


@pytest.mark.parametrize("name", ["int4", "overlap", "partial"])
@pytest.mark.parametrize("label", ["loads after", "loads in validation after"])
def test_no_codec_error_and_no_fragment_outlives_a_load(runs, label, name):
    outcomes = [runs[f"{label} {spoil}", "loop", name] for spoil in SPOILS]
    assert_same_bits([[models["saved"], models["kept"]] for models in outcomes])


def test_a_mask_a_clamp_and_a_sparsity_hold_in_every_model_that_is_validated_saved_or_kept(runs):
    for models in labelled(runs, "constrains"):
        for model in models.values():
            assert not model["0.weight"][:, ::2].any()
            assert model["2.weight"].abs().max() <= BOUND
            assert model["4.weight"].count_nonzero() == model["4.weight"].numel() // 2


def test_so_do_the_lengths_of_normalised_rows_and_columns(runs):
    for models in labelled(runs, "normalises"):
        for model in models.values():
            lengths = torch.cat([model["0.weight"].norm(dim=1), model["2.weight"].norm(dim=0)])
            assert (lengths - 1).abs().max() < 1e-6


def test_a_batch_that_overflows_leaves_no_nan_in_the_running_statistics(runs):
    for models in labelled(runs, "overflows"):
        assert all(map(is_finite, models.values()))
        assert models["kept"]["1.running_mean"].any()


def test_nor_in_any_other_buffer(runs):
    for has_recovered, average in labelled(runs, "spoils a buffer"):
        assert has_recovered
        assert 0 < average <= VALIDATED_STEP


@pytest.mark.parametrize("nesting", NESTINGS)
def test_a_schedule_free_optimisers_modes_leave_training_undisturbed(runs, nesting):
    assert_close(runs["schedule-free", nesting], runs["schedule-free", ""])


def test_the_trainer_resumes_from_the_newest_checkpoint_that_is_whole(runs):
    resumed = runs["resumes", "hf", "rounds"]
    assert f"validated at {VALIDATED_STEP}" not in resumed
    assert_close(resumed["kept"], by_the_rule())


def test_the_trainer_ends_with_the_best_model_whichever_rank_holds_it(runs):
    models = runs["keeps the best", "hf", "rounds"]
    assert_close(models["kept"], models[f"validated at {VALIDATED_STEP}"])


def test_a_checkpoint_from_before_the_first_round_holds_the_mean(ranks):
    for outcomes in zip(*(saved for _, saved in ranks), strict=True):
        replicas = [own for own, _ in outcomes]
        assert_close(outcomes[0][1], {name: sum(own[name] for own in replicas) / RANKS for name in EARLIER})
