"""Both Lightning packages, and Trainers that have nothing to do with synclab."""

import inspect
import pickle
from importlib import import_module

import pytest
import torch
from torch.utils.data import DataLoader

import synclab
from synclab.lab.runs.fitting import QUIET
from tests.support import on_ranks

PACKAGES = ["pytorch_lightning", "lightning.pytorch"]


class Mine(synclab.ModelAveragingStrategy):
    def __init__(self, **arguments):
        super().__init__(every=2, **arguments)


def under_each_package(_context):
    ends = []
    for package in PACKAGES:
        pl = import_module(package)

        class Pull(pl.LightningModule):
            def training_step(self, _batch):
                return (self.weight - 3).square()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.5)

        for strategy in (synclab.AutoStrategy(), synclab.lightning.DiLoCoStrategy(), Mine()):
            module = Pull()
            module.weight = torch.nn.Parameter(torch.zeros(()))
            trainer = pl.Trainer(strategy=strategy, accelerator="cpu", max_epochs=1, **QUIET)
            # As spawn does.
            trainer = pickle.loads(pickle.dumps(trainer))
            loops = trainer.fit_loop, trainer.fit_loop.epoch_loop, trainer._signal_connector
            trainer.fit(module, DataLoader(range(4)))
            assert not [value for loop in loops for value in vars(loop).values() if inspect.isfunction(value)]
            ends.append((module.weight.item(), trainer.callbacks))
    return ends


def test_any_strategy_trains_under_either_package_and_leaves_the_loop_as_it_was():
    assert on_ranks(1, under_each_package) == [[(3, [])] * 6]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_class_of_lightnings_holds_code_of_ours(package):
    trainer = import_module(package).Trainer(strategy=synclab.AutoStrategy(), accelerator="cpu", **QUIET)
    parts = [trainer, trainer.fit_loop.epoch_loop, trainer.strategy.launcher, *vars(trainer).values()]
    kinds = {kind for part in [*parts, trainer.strategy] for kind in type(part).__mro__}
    theirs = [kind for kind in kinds if kind.__module__.startswith(package)]
    files = {
        each.__code__.co_filename
        for kind in theirs
        for each in vars(kind).values()
        if inspect.isfunction(each)
    }
    assert len(theirs) > 10 and not [file for file in files if file.startswith(synclab.__path__[0])]


@pytest.mark.parametrize("package", PACKAGES)
def test_an_untested_version_gets_a_warning_that_names_the_range(package, monkeypatch):
    pl = import_module(package)
    monkeypatch.setattr(pl, "__version__", "2.9.0")
    with pytest.warns(UserWarning, match=rf"tested with {package} 2\.6\.x, and this is 2\.9\.0"):
        pl.Trainer(strategy=synclab.LocalSGDStrategy(), accelerator="cpu", **QUIET)


def test_a_strategy_shows_its_algorithms_arguments():
    arguments = inspect.signature(synclab.DiLoCoStrategy).parameters
    assert [arguments[name].default for name in ("every", "outer_lr", "outer_momentum")] == [500, 0.7, 0.9]
    names = ["interfaces", "codec", "elastic", "coordinator", "own_data", "ddp_arguments"]
    assert list(inspect.signature(synclab.BMLStrategy).parameters) == names
