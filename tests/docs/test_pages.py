"""The manual's links, lists and examples."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cli import _parser
from synclab.lab.cluster.description import Cluster
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.spec import Algorithm, RunSpec
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.config.task import Task
from synclab.lab.isolation import isolated
from tests.docs.manual import (
    OTHER_INTEGRATIONS,
    PAGES,
    anchors_of,
    blocks,
    file_named_in,
    prose_of,
    save_the_readers_files,
    text_of,
)
from tests.lab.support import TINY, plan
from tests.support import ROOT, Toy, check


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose_of(page))
    for file, _, anchor in (link.partition("#") for link in links):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{file}#{anchor}"
    assert page == "README" or f"({PAGES[page].relative_to(ROOT).as_posix()}" in text_of("README")


def test_the_manual_names_every_option_key_and_shipped_file():
    (commands,) = (action.choices for action in _parser()._actions if action.choices)
    for name, command in commands.items():
        (row,) = re.findall(rf"^\| `synclab {name}\b.*", text_of("reference"), re.MULTILINE)
        options = {option for action in command._actions[1:] for option in action.option_strings}
        # The page says once that all take --cluster.
        assert options - {"--cluster"} == set(re.findall(r"`(-[\w-]+)`", row))
    named = set(re.findall(r"\w+", text_of("reference")))
    wanted = {key for section in (RunSpec, Task, Cluster, Algorithm) for key in section.model_fields}
    wanted |= {
        name for group in ("task", "cluster", "algorithm", "study") for name in Catalogue().names(group)
    }
    assert wanted <= named


def test_the_printed_config_files_are_valid():
    save_the_readers_files()
    catalogue = Catalogue()
    files = list(filter(None, map(file_named_in, blocks("yaml"))))
    assert {path.parent.name for path in files} == {"study", "cluster", "algorithm"}
    for group, name in ((path.parent.name, path.stem) for path in files):
        assert expand(catalogue, study_axes(catalogue, name) if group == "study" else {group: [name]})
    assert f"makes {len(expand(catalogue, study_axes(catalogue, 'links')))} runs" in text_of("studies")
    study = plan(*TINY, "timing=predicted", "algorithm=rounded")
    assert study.train(*study.runs).target_step


def run_examples(examples):
    """On one device, so that no launcher starts this process anew. Returns the steps of each trainer."""

    class Model(Toy):
        def train_dataloader(self):
            return DataLoader(range(2))

    def small_trainer(**flags):
        small = {"devices": 1, "num_nodes": 1, "max_epochs": 1, "limit_val_batches": 0, "logger": False}
        return Trainer(**flags | small, accelerator="cpu", enable_progress_bar=False)

    torch.Tensor.cuda = torch.Tensor.cpu
    steps = []
    for code in examples:
        net = torch.nn.Linear(3, 2)
        given = {"synclab": synclab, "Trainer": small_trainer, "model": Model(), "timedelta": timedelta}
        given |= {"ModelCheckpoint": ModelCheckpoint, "cross_entropy": torch.nn.functional.cross_entropy}
        given |= {"net": net, "optimizer": torch.optim.SGD(net.parameters())}
        given["loader"] = [(torch.ones(1, 3), torch.tensor([1]))]
        exec(code, given)
        if "strategy" in given:
            given["trainer"] = small_trainer(strategy=given["strategy"])
        if "trainer" in given:
            if not given["trainer"].global_step:
                given["trainer"].fit(given["model"])
            steps.append(given["trainer"].global_step)
    return steps


def test_the_python_examples_run_and_their_trainers_train():
    examples = [
        code for code in blocks("python") if not file_named_in(code) and not OTHER_INTEGRATIONS.search(code)
    ]
    steps = isolated("tests.docs.test_pages:run_examples", examples)
    assert steps == [2] * sum("strategy=" in code or "strategy =" in code for code in examples)


@pytest.mark.parametrize(
    ("module", "name", "only"),
    [
        ("my_routes", "Backwards", "plain_training under gradient"),
        ("my_strategies", "SlowLink", "plain_training"),
        ("my_codecs", "Rounded", ""),
        ("my_routes", "Backwards", ""),
    ],
    ids=["route", "strategy", "whole-codec", "whole-route"],
)
@pytest.mark.slow(keep="route|strategy")
def test_the_parts_that_the_manual_adds_keep_the_contract(module, name, only, monkeypatch):
    save_the_readers_files()
    monkeypatch.syspath_prepend(Path.cwd())
    assert check(getattr(__import__(module), name), only=only)
