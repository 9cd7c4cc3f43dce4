"""LeNet with each local gradient, and the whole-step path that a CUDA graph takes, here without the graph."""

import pytest
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

from synclab.lab.runs.fitting import QUIET
from synclab.lab.tasks.classifiers import LeNet5
from synclab.lab.tasks.lenet import LeNet
from tests.support import Hook, assert_close, weights

pytestmark = pytest.mark.filterwarnings("ignore:.*(does not have many workers|LeafSpec|no .val_dataloader)")


def trained(kind, callbacks=(), **arguments):
    torch.manual_seed(0)
    module = kind(**arguments)
    # Drawn after the model, so these differ if it took other random numbers than LeNet5.
    batches = [(torch.randn(size, 1, 28, 28), torch.randint(10, (size,))) for size in (1, 1, 3, 1, 1)]
    flags = {"max_epochs": 1, "limit_val_batches": 0, **QUIET}
    trainer = Trainer(accelerator="cpu", callbacks=list(callbacks), **flags)
    trainer.fit(module, DataLoader(batches, batch_size=None))
    assert trainer.global_step == len(batches)
    return weights(module)


@pytest.mark.parametrize("way", ["torch", "pull", "push"])
def test_each_local_gradient_trains_as_lenet5_does(way):
    settings = {"optimizer": "sgd", "lr": 0.1}
    assert_close(trained(LeNet, local_gradient=way, graphed=True, **settings), trained(LeNet5, **settings))
    layers = LeNet(local_gradient=way).network
    assert [getattr(layers[index], "local_gradient", "torch") for index in (0, 3)] == [way] * 2


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_whole_step_updates_once_and_advances_global_step(optimizer):
    backward_seen = []

    def as_on_a_gpu(trainer, module):
        module._online_step = module._online_step or module.graphed_step(trainer.optimizers[0])

    def note(_trainer, module):
        backward_seen.append(module.network[0].weight.grad is not None)

    hook = Hook(on_train_batch_start=as_on_a_gpu, on_after_backward=note)
    assert_close(trained(LeNet, [hook], optimizer=optimizer), trained(LeNet5, optimizer=optimizer), 0)
    assert backward_seen == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("flags", "obstacle"),
    [
        ({}, None),
        ({"strategy": "model_averaging"}, None),
        ({"strategy": "gradient_sync"}, "needs model averaging or a single device"),
        ({"precision": "bf16-mixed"}, "cannot use mixed precision"),
        ({"gradient_clip_val": 1.0}, "cannot accumulate or clip gradients"),
        ({"accumulate_grad_batches": 2}, "cannot accumulate or clip gradients"),
    ],
)
def test_no_graph_is_used_where_the_trainer_needs_the_gradients(flags, obstacle):
    module = LeNet(graphed=True)
    module.trainer = Trainer(accelerator="cpu", **QUIET, **flags)
    assert module._eager_reason() == obstacle


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="Did you mean 'torch'"):
        LeNet(local_gradient="pytorch")
    with pytest.raises(ValueError, match="graphed must be"):
        LeNet(graphed="yes")
