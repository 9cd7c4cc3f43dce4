"""Losses that one process can show the trial to judge rightly, and to leave as they were."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, default_collate

from synclab.balance.loaders import Redirected
from synclab.balance.trial import Trial
from tests.support import assert_same_bits, network, weights

TOKENS = torch.randint(1, 50, (9, 12), generator=torch.Generator().manual_seed(0))


def gpt2():
    config = {"vocab_size": 50, "n_embd": 16, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))


def verdict_on(net, loss_of, rows=TOKENS, **options):
    before = weights(net)
    verdict = Trial(net, loss_of, **options).run(rows.__getitem__, len(rows))
    assert_same_bits([before, weights(net)])
    return verdict


def test_a_language_model_with_dropout_is_a_mean_until_its_samples_lack_unequal_numbers_of_labels():
    net = gpt2()
    assert verdict_on(net, lambda rows: net(rows, labels=rows).loss).reduction == "mean"
    padded = verdict_on(net, lambda rows: net(rows, labels=rows.where(rows > 3, -100)).loss)
    # A collator's random masks are alike for all samples of a trial.
    masked = verdict_on(net, lambda rows: net(rows, labels=rows).loss, labels_are_uneven=True)
    assert "such as of tokens" in padded.reason and "such as of tokens" in masked.reason


@pytest.mark.parametrize("options", [{"ignore_index": 0}, {"weight": torch.ones(50)}])
def test_a_mean_that_the_data_could_make_uneven_is_refused_though_this_batch_is_even(options):
    net = nn.Embedding(50, 50)
    assert not verdict_on(net, lambda rows: cross_entropy(net(rows).mT, rows, **options)).reduction


@pytest.mark.parametrize("loss", [lambda chosen: chosen.square().mean(), lambda x: mse_loss(x, 0 * x)])
def test_a_mean_over_chosen_tokens_shows_though_rounding_would_hide_it(loss):
    net, rows = nn.Embedding(50, 4).bfloat16(), TOKENS.clone()
    assert verdict_on(net, lambda rows: loss(net(rows)[rows > 0]), rows).reduction == "mean"
    rows[0, 0] = 0
    assert "such as of tokens" in verdict_on(net, lambda rows: loss(net(rows)[rows > 0]), rows).reason


def test_label_smoothing_and_a_weighted_penalty_leave_a_mean():
    net = nn.Embedding(50, 50)

    def loss_of(rows):
        return cross_entropy(net(rows).mT, rows, label_smoothing=0.1) + 0.01 * net.weight.square().sum()

    assert verdict_on(net, loss_of).reduction == "mean"


@pytest.mark.parametrize("in_place", [False, True])
def test_a_teacher_that_the_step_moves_stays_where_it_was(in_place):
    net = nn.ModuleDict({"student": network(), "teacher": copy.deepcopy(network()).requires_grad_(False)})

    def loss_of(rows):
        for each in net["teacher"].parameters():
            each.data = each.data.mul_(0.9) if in_place else 0.9 * each.data
        return mse_loss(net["student"](rows), net["teacher"](rows))

    assert "updates teacher.0.weight" in verdict_on(net, loss_of, torch.randn(9, 40)).reason


def test_batch_norm_and_mixup_mix_samples():
    normed, plain, rows = network(norm=True), network(), torch.randn(9, 40)
    assert "running_mean" in verdict_on(normed, lambda x: normed(x).square().mean(), rows).reason
    mixed = verdict_on(plain, lambda x: plain(x + x[torch.randperm(len(x))]).square().mean(), rows)
    assert "no mean or sum" in mixed.reason


class FetchedTogether(list):
    """``arrange`` makes a list of samples, or a whole batch."""

    def __init__(self, arrange):
        super().__init__((row, row[0]) for row in TOKENS)
        self.arrange = arrange

    def __getitems__(self, indices):
        return self.arrange([self[each] for each in indices])


def as_columns(samples):
    return dict(zip("xy", default_collate(samples), strict=True))


@pytest.mark.parametrize("part", [slice(None), slice(0, 2), slice(2, 5)])
@pytest.mark.parametrize(
    ("arrange", "collate"),
    [(list, default_collate), (default_collate, tuple), (as_columns, dict.copy)],
    ids=["samples", "a pair", "a mapping"],
)
def test_a_part_is_the_batch_that_the_loader_makes_of_its_samples(arrange, collate, part):
    data, indices = FetchedTogether(arrange), [7, 0, 3, 8, 1]
    (expected,) = DataLoader(data, batch_sampler=[indices[part]], collate_fn=collate)
    found = Redirected(DataLoader(data, 4, collate_fn=collate)).load_aside(indices)(part)
    torch.testing.assert_close(found, expected)


def test_rejection_sampling_ends_the_trial_where_constant_draws_would_never_end_it(monkeypatch):
    monkeypatch.setattr("synclab.balance.trial._MOST_DRAWS", 100)
    net = nn.Embedding(50, 4)

    def loss_of(rows):
        negatives = torch.zeros_like(rows)
        while not negatives.any():
            negatives = torch.randint(50, rows.shape)
        return (net(rows) * net(negatives)).mean()

    assert "keeps drawing random numbers" in verdict_on(net, loss_of).reason


def test_an_error_that_is_not_the_losss_fault_is_raised():
    def loss_of(_rows):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        verdict_on(nn.Embedding(50, 4), loss_of, passed_on=(ConnectionError,))
