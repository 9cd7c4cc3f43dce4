"""The language model and its texts."""

import codecs
import gzip
import math
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning import Trainer
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

from synclab.lab.errors import UsageError
from synclab.lab.runs.fitting import QUIET, seeded_module
from synclab.lab.tasks import texts
from synclab.lab.tasks.language import LSTMLanguageModel
from synclab.lab.tasks.textfile import read_text
from tests.lab.support import plan
from tests.lab.test_written_files import spec_of

TEXT = "Ça ira, señor.\nÜber alles\n" * 10


def trainer(**flags):
    return Trainer(accelerator="cpu", devices=1, limit_val_batches=flags.pop("val", 0), **QUIET, **flags)


def text_file(text, unit="character", vocabulary_size=50, window=4, batch_size=3, **limits):
    Path("text.txt").write_text(text, encoding="utf-8")
    return texts.TextFile("text.txt", unit, vocabulary_size, window, batch_size, **limits)


def spelled(data, loader, part=1):
    return [data.vocabulary[number] for batch in loader for number in batch[part].flatten()]


def surprise(model, inputs, targets):
    """The oracle: the LSTM's equations, one window and one token at a time."""
    lstm, total = model.lstm, 0.0
    for window, following in zip(inputs, targets, strict=True):
        state = cell = torch.zeros(lstm.hidden_size)
        for token, wanted in zip(window, following, strict=True):
            gates = lstm.weight_ih_l0 @ model.embedding.weight[token] + lstm.weight_hh_l0 @ state
            admit, keep, new, show = (gates + lstm.bias_ih_l0 + lstm.bias_hh_l0).chunk(4)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            state = show.sigmoid() * cell.tanh()
            total -= (model.output.weight @ state + model.output.bias).log_softmax(0)[wanted].item()
    return total


@pytest.mark.parametrize("split", ["val", "test"])
def test_perplexity_is_of_all_tokens_together(split):
    torch.manual_seed(0)
    model, scorer = LSTMLanguageModel(7, 5, 6, dropout=0.5), trainer(val=1.0)
    with torch.no_grad():
        model.output.bias[0] = 4
    # The short last batch is far more surprising than the others.
    inputs, targets = torch.randint(7, (5, 3)), torch.tensor([[0, 0, 0]] * 4 + [[1, 2, 3]])
    score = scorer.validate if split == "val" else scorer.test
    score(model, DataLoader(TensorDataset(targets, inputs)), verbose=False)
    (logged,) = score(model, DataLoader(TensorDataset(inputs, targets), 2), verbose=False)
    assert logged[f"{split}_perplexity"] == pytest.approx(
        math.exp(surprise(model, inputs, targets) / 15), 1e-5
    )


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("clip", [0.01, None])
def test_the_module_clips_its_gradient_and_tied_weights_stay_one(clip, precision):
    torch.manual_seed(0)
    model = LSTMLanguageModel(50, 6, 6, tied=True, clip=clip, optimizer="sgd", lr=1.0)
    before = parameters_to_vector(model.parameters()).detach()
    with torch.backends.mkldnn.flags(enabled=False):  # oneDNN has no bf16 LSTM for most processors
        trainer(max_steps=1, precision=precision).fit(model, datamodule=text_file(TEXT))
    moved = (parameters_to_vector(model.parameters()) - before).norm().item()
    assert moved == pytest.approx(clip, rel=1e-3) if clip else moved > 0.1
    assert len(before) == 50 * 6 + 4 * 6 * (6 + 6 + 2) + 50
    assert torch.equal(model.state_dict()["output.weight"], model.state_dict()["embedding.weight"])


@pytest.mark.parametrize(("batch_size", "windows"), [(1, 10), (5, 10), (4, 8), (64, 10)])
def test_an_epoch_has_the_first_tokens_once_each_with_the_one_that_follows(batch_size, windows):
    text, batches = "".join(map(chr, range(200, 400))), []
    data = text_file(text, vocabulary_size=300, batch_size=batch_size, train_tokens=42)
    model = LSTMLanguageModel(300, 2, 2)
    model.on_train_batch_start = lambda batch, _: batches.append(batch)
    trainer(max_epochs=1).fit(model, datamodule=data)
    inputs, targets = spelled(data, batches, 0), spelled(data, batches)
    assert len(inputs) == len(set(inputs)) == 4 * windows and set(inputs) <= set(text[:40])
    assert [ord(token) + 1 for token in inputs] == list(map(ord, targets))
    assert all(type(batch) is tuple and len(batch[0]) == min(batch_size, 10) for batch in batches)


def test_words_outside_the_training_splits_commonest_are_unknown():
    text = "a a b\n\n  a <unk> c b a\n" * 18 + "x a b c new new new new new\nx b b a a c c new b\n"
    data = text_file(text, "word", vocabulary_size=4, window=2, val_tokens=5)
    assert data.vocabulary == ["<unk>", "a", "b", "<eos>"]
    assert spelled(data, data.val_dataloader()) == ["a", "b", "<unk>", "<unk>"]
    assert " ".join(spelled(data, data.test_dataloader())) == "b b a a <unk> <unk> <unk> b"


def test_the_bibles_splits_share_no_verse_and_hold_no_reference(monkeypatch):
    verses = [f"verse{number} of the book" for number in range(100)]
    Path("kjv.txt").write_text("Title\n" + "".join(f"Ge1:{n} {verse}\n" for n, verse in enumerate(verses)))
    monkeypatch.setattr(texts, "fetch_by_name", lambda name: Path())
    splits = [text.splitlines() for text in texts.KingJamesBible("character", 64, 4, 1).load().values()]
    assert list(map(len, splits)) == [90, 5, 5] and splits[0] != verses[:90]
    assert sorted(verse for split in splits for verse in split) == sorted(verses)


def test_shakespeare_trains_on_a_window_at_every_offset_and_validates_on_the_last_tenth(monkeypatch):
    text = "".join(chr(97 + number**2 % 23) for number in range(100))
    Path("tinyshakespeare.txt").write_text(text)
    monkeypatch.setattr(texts, "fetch_by_name", lambda name: Path())
    data = texts.TinyShakespeare("character", len(set(text)), window=3, batch_size=1)
    data.trainer = trainer()
    data.prepare_data()
    assert data.vocabulary == sorted(set(text))
    followers = ["".join(spelled(data, [batch])) for batch in data.train_dataloader()]
    assert sorted(followers) == sorted(text[start : start + 3] for start in range(1, 88))
    assert "".join(spelled(data, data.val_dataloader())) == text[91:]


def test_shakespeares_model_and_schedule_are_nanogpts():
    model = seeded_module(spec_of("task=shakespeare").task, 0)
    assert sum(weight.numel() for weight in model.parameters()) == 804_096
    assert model.blocks[0].up.weight.std().item() == pytest.approx(0.02, rel=0.02)
    assert model.blocks[0].down.weight.std().item() == pytest.approx(0.02 / math.sqrt(8), rel=0.02)

    model.trainer = SimpleNamespace(precision="32-true", estimated_stepping_batches=2000)
    made = model.configure_optimizers()
    groups = made["optimizer"].param_groups
    decays = {(weight.dim(), group["weight_decay"]) for group in groups for weight in group["params"]}
    assert decays == {(2, 0.1), (1, 0.0)}
    factor = made["lr_scheduler"]["scheduler"].lr_lambdas[0]
    assert [factor(step) for step in (49, 100, 1050, 2000)] == pytest.approx([0.5, 1, 0.55, 0.1])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_text_reads_alike_however_it_was_saved(newline, pack):
    saved = TEXT.replace("\n", newline)
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    for content in [*map(saved.encode, encodings), codecs.BOM_UTF16_BE + saved.encode("utf-16-be")]:
        Path("text").write_bytes(pack(content))
        assert read_text("text") == TEXT
    for encoding in ("latin-1", "utf-8"):
        Path("text").write_bytes(pack(saved.encode(encoding.replace("utf-8", "utf-8-sig"))))
        assert read_text("text", encoding=encoding) == TEXT


@pytest.mark.parametrize(
    ("content", "override", "message"),
    [
        (None, "seed=0", "text.txt cannot be read (No such file or directory). Name your text file"),
        (None, "task.data.path=.", "cannot be read (Is a directory)"),
        (codecs.BOM_UTF8 + b" \n", "seed=0", "text.txt is empty"),
        (b"x" * 179, "seed=0", "it has 179 characters, and windows of 8 need 180"),
        (gzip.compress(b"x" * 999, mtime=0)[:-9], "seed=0", "cut short or damaged"),
        ("Zoë\n".encode() * 99 + b"\xff", "seed=0", "is not utf-8: see the byte 0xff in line 100. Mend"),
        (b"\xe9" * 179, "task.data.encoding=latin-1", "it has 179 characters"),
        (b"x" * 180, "task.data.encoding=lating", "no encoding 'lating'"),
        (b"PK\x03\x04\0\0" * 99, "seed=0", "not plain text"),
        (b"x" * 180, "task.model.vocabulary_size=99", "is 99, but task.data.vocabulary_size is 128"),
        (b"x" * 180, "task.model.tied=true", "embedding must be 256"),
        (b"x" * 180, "task.data.unit=char", "Did you mean 'character'"),
        (b"x" * 180, "task.data.val_tokens=7", "8 (one window) or more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_planning_refuses_what_could_not_train(content, override, message):
    if content is not None:
        Path("text.txt").write_bytes(content)
    with pytest.raises(UsageError, match=re.escape(message)):
        plan("task=text", "timing=predicted", override)


def test_a_model_refuses_data_with_another_vocabulary():
    with pytest.raises(ValueError, match="vocabulary_size must be 50, as the data's is, not 60"):
        trainer(max_steps=1).fit(LSTMLanguageModel(60, 2, 2), datamodule=text_file(TEXT))


def test_a_changed_file_gives_another_run_and_fails_one_that_was_planned_before():
    def planned(text):
        Path("mon texte.txt").write_text(text, encoding="utf-8")
        return plan("task=text", "timing=predicted", "task.data.path='mon texte.txt'").runs

    first = planned(TEXT)
    assert first.keys() == planned(TEXT).keys() != planned(TEXT.upper()).keys()
    (run,) = first.values()
    with pytest.raises(ValueError, match="has changed since"):
        read_text("mon texte.txt", run.spec.task.data["sha256"])


def test_a_cluster_learns_a_users_text_with_tied_embeddings():
    Path("text.txt").write_text("one two three four five six\n" * 100)
    model = ["task.model.embedding=16", "task.model.hidden=16", "task.model.tied=true", "task.model.lr=0.05"]
    data = ["task=text", "task.data.unit=word", "task.data.batch_size=2", "task.epochs=2", "task.target=1.5"]
    study = plan(*data, *model, "timing=predicted", "cluster.nodes=2", "algorithm=int8")
    (name,) = study.runs
    assert study.train(name).at_target is not None and 1 < study.evaluate(name).value < 1.5
