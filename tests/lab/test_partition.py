import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from synclab.lab.config.task import Partition
from synclab.lab.errors import UsageError
from synclab.lab.tasks.partition import Shards, deal

PARTITIONS = [Partition(by="label"), *(Partition(alpha=alpha) for alpha in (1e-4, 0.1, 100))]


@given(st.lists(st.integers(0, 7), min_size=9, max_size=200), st.sampled_from(PARTITIONS), st.integers(1, 9))
def test_shards_are_equal_and_share_no_sample(classes, partition, workers):
    shards = deal(np.array(classes), partition, workers, seed=1)
    assert [len(shard) for shard in shards] == [len(classes) // workers] * workers
    assert len(set(np.concatenate(shards))) == len(classes) // workers * workers


def test_the_seed_decides_the_deal_and_alpha_how_unlike_it_is():
    classes = np.arange(10_000) % 10

    def mixes(partition, seed=0):
        return np.array(
            [np.bincount(classes[own], minlength=10) for own in deal(classes, partition, 5, seed)]
        )

    assert all(sorted(row) == [0] * 8 + [1000] * 2 for row in mixes(Partition(by="label")).tolist())
    assert (mixes(Partition()) == mixes(Partition())).all()
    assert (mixes(Partition()) != mixes(Partition(), seed=1)).any()
    for alpha in (0.1, 1, 100):
        # The variance of a worker's share of a class, under a symmetric Dirichlet over five workers.
        shares = np.array([mixes(Partition(alpha=alpha), seed) / 1000 for seed in range(10)])
        assert shares.var() == pytest.approx(0.2 * 0.8 / (5 * alpha + 1), rel=0.25)


def test_a_shard_stays_within_the_loaders_subset_and_is_shuffled_anew_in_each_epoch():
    samples = TensorDataset(torch.arange(100), torch.arange(100) // 2 % 2)
    whole = DataLoader(samples, 25, sampler=SubsetRandomSampler(range(0, 100, 2)))
    loaders = list(map(Shards(whole, Partition(by="label"), 2, seed=0).loader, (0, 1)))
    first, second = (next(iter(loader))[0].tolist() for loader in loaders)
    assert sorted([sorted(first), sorted(second)]) == [list(range(0, 100, 4)), list(range(2, 100, 4))]
    loaders[0].batch_sampler.sampler.set_epoch(1)
    again = next(iter(loaders[0]))[0].tolist()
    assert again != first and sorted(again) == sorted(first)
    with pytest.raises(UsageError, match="would replace the training loader's WeightedRandomSampler"):
        Shards(DataLoader(samples, sampler=WeightedRandomSampler([1] * 100, 9)), Partition(), 2, seed=0)


@given(st.lists(st.integers(0, 7), min_size=40, max_size=200), st.sampled_from(PARTITIONS))
def test_shards_have_the_given_amounts(classes, partition):
    shards = deal(np.array(classes), partition.model_copy(update={"amounts": [4, 2, 1, 1]}), 4, seed=1)
    assert list(map(len, shards)) == [len(classes) * amount // 8 for amount in (4, 2, 1, 1)]
    assert len(set(np.concatenate(shards))) == sum(map(len, shards))


def test_each_node_gets_all_of_one_kind():
    shards = deal(np.array([1, 0, 0, 2, 0]), Partition(by="kind"), 3, seed=1)
    assert [shard.tolist() for shard in shards] == [[1, 2, 4], [0], [3]]
    with pytest.raises(UsageError, match="3 kinds do not fit 2 nodes"):
        deal(np.array([1, 0, 0, 2, 0]), Partition(by="kind"), 2, seed=1)
