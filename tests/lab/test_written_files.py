"""Settings as people write and save them, and as nobody would."""

import copy
import gzip
import pickle
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from synclab.lab.cluster.description import Cluster
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.components import build
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.runs.fitting import trainer_for
from synclab.lab.tasks.archives import decompressed
from synclab.lab.tasks.images import Digits
from synclab.lab.tasks.textfile import read_text
from synclab.lab.units import parse_bandwidth, parse_duration
from tests.lab.support import write_conf

FILES = {
    "cluster/lab": "# Zoë's\nnodes: 2\nnetwork:\n  bandwidth: 1 Gbit/s\n  latency: 500 µs\n",
    "task/small": "defaults: [base, _self_]\nmodel: {lr: 1e-3}\nsnapshot_samples: 1e3\n",
    "task/base": "defaults: [digits, _self_]\nepochs: 2\n",
    "study/mine": "task: small\ncluster: lab\nalgorithm: [ddp]\ncluster.nodes: 3\n",
}
OWN_WORDS = r"\b(nodes|network|bandwidth|defaults|model|epochs|task|cluster|algorithm|ddp|lab|small|base)\b"
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def runs_of(study):
    catalogue = Catalogue()
    return expand(catalogue, study_axes(catalogue, study))


def spec_of(*overrides):
    catalogue = Catalogue()
    (run,) = expand(catalogue, override_axes(catalogue, list(overrides)))
    return run.spec


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [
        (".yaml", str.encode),
        (".yml", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        (".YAML", lambda text: text.encode("utf-16")),
        (".yaml", lambda text: text.encode("cp1252")),
        (".yaml", lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode()),
        (".yml", lambda text: re.sub(OWN_WORDS, lambda word: word[0].upper(), text).encode()),
    ],
)
def test_files_mean_the_same_however_they_were_saved(suffix, saved, workdir, monkeypatch):
    for name, text in FILES.items():
        path = workdir / "mes études $(a)" / "conf" / f"{name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(saved(text))
    monkeypatch.chdir(workdir / "mes études $(a)")
    ((task, cluster, algorithm),) = [(r.spec.task, r.spec.cluster, r.spec.algorithm) for r in runs_of("mine")]
    assert (task.name, cluster.name, algorithm.name) == ("small", "lab", "ddp")
    assert (cluster.nodes, cluster.network.bandwidth, cluster.network.latency) == (3, 1e9, 0.0005)
    assert (task.model["lr"], task.snapshot_samples, task.epochs, task.target) == (0.001, 1000, 2, 0.95)


def test_a_file_may_extend_the_one_it_replaces_and_use_subgroups_and_its_classes_keep_their_case():
    write_conf("task/model/wide", "widths: [64, 999, 10]")
    write_conf("task/Digits", "defaults: [digits, {model: wide}, _self_]\nModel: {T_max: 3}")
    task = spec_of("Task=digits.yaml").task
    assert (task.name, task.model["T_max"], task.model["widths"], task.epochs) == (
        "digits",
        3,
        [64, 999, 10],
        6,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: 2\n\nnodes: 3", "duplicate key nodes. Keep the one in line 1 or in line 3"),
        ("nodes: 2\nNodes: 3", "duplicate key nodes. Keep 'nodes' or 'Nodes'"),
        ("nodes: 2\nnetwork:\n\tports: 2", "Indent with spaces"),
        (
            "nodes: 2\nnetwork: {bandwidth: 100}",
            "network.bandwidth (conf/cluster/mine.yaml): 100 is ambiguous",
        ),
        ("defaults: [mine]", "its defaults lead back to 'mine'"),
        ("nodes: 2\n" + "#" * 10**6, "larger than 1 MB"),
        ("nodes: " + "[" * 5000, "nested more than 20 deep"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)), "nested more than 20"),
        (
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "50,000 values",
        ),
        ("nodes: &self [*self]", "50,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_unclear_or_too_large_is_refused_with_the_files_name(text, message):
    write_conf("cluster/mine", text)
    with pytest.raises(UsageError, match=re.escape(message)) as refusal:
        spec_of("cluster=mine")
    assert "conf/cluster/mine.yaml" in str(refusal.value)


def test_two_files_of_one_name_are_refused():
    write_conf("cluster/mine", "nodes: 2")
    Path("conf/cluster/mine.yml").write_text("nodes: 3")
    with pytest.raises(UsageError, match=r"could be conf/cluster/mine\.yaml or conf/cluster/mine\.yml"):
        spec_of("cluster=mine")


@pytest.mark.parametrize("name", ["<script>", "=1+1", "$(touch x)", "${oc.env:HOME}", "été à 2"])
def test_a_name_stays_text(name):
    write_conf(f"cluster/{name}", "defaults: [emulated, _self_]")
    spec = spec_of(f"cluster={unicodedata.normalize('NFD', name)}")
    assert spec.cluster.name == name and re.fullmatch(r"[\w-]+", spec.folder_name, re.ASCII)


def test_a_name_leads_to_no_other_folder_and_a_path_needs_no_quotes():
    with pytest.raises(UsageError, match="Unknown study"):
        runs_of("../cluster/emulated")
    assert "/" not in spec_of("task.name=../../up").folder_name
    path = "mes données/été (2).txt"
    assert spec_of("task=text", f"task.data.path={path}").task.data["path"] == path


def test_an_accent_is_one_character_however_a_corpus_stores_it():
    Path("text").write_text("cafe\N{COMBINING ACUTE ACCENT}", encoding="utf-8")
    assert read_text("text") == "caf\N{LATIN SMALL LETTER E WITH ACUTE}"


WORDS = [
    *Cluster.model_fields,
    *Task.model_fields,
    "defaults",
    "parts",
    "task",
    "cluster",
    "seed",
    "_target_",
]
WORDS += ["bandwidth", "1 ms", "1Gbps", "auto", "digits", "emulated", "${", "${task}", "???", "task.model.0"]
SCALARS = (
    st.sampled_from(WORDS) | st.integers() | st.floats() | st.booleans() | st.none() | st.text(max_size=4)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SCALARS, inner, max_size=3),
    max_leaves=6,
)
SYMBOLS = st.lists(st.sampled_from([*WORDS, *"[]{}:,=+~&*!'\"\n ().-", ": ", "!!int ", "range(", "glob("]))


@in_one_folder
@given(
    st.sampled_from(["cluster", "task", "study"]),
    st.dictionaries(st.sampled_from(WORDS), VALUES, max_size=2).map(yaml.safe_dump).map(str.encode)
    | SYMBOLS.map("".join).map(str.encode)
    | st.binary(),
)
def test_any_file_is_read_or_refused(group, content):
    sound = {"cluster": b"nodes: 2\n", "task": b"model: a.B\ndata: a.C\ntarget: 1\n", "study": b""}
    write_conf("study/any", f"{group}: any")
    write_conf(f"{group}/any", "")
    Path("conf", group, "any.yaml").write_bytes(sound[group] + content)
    with suppress(UsageError):
        assert all(run.spec.folder_name for run in runs_of("any"))


@given(
    st.tuples(st.sampled_from(["", "seed=", "cluster.", "task.model.a="]), SYMBOLS.map("".join) | st.text())
)
def test_any_override_is_read_or_refused(parts):
    catalogue = Catalogue()
    with suppress(UsageError):
        assert expand(catalogue, override_axes(catalogue, ["".join(parts)]))


@given(
    st.from_regex(r"[-+\d.,e ]{1,8}([kKmMgG]i?)?(b|B|bit|byte|s|sec)?(/s|ps)?", fullmatch=True) | st.text()
)
def test_any_quantity_is_finite_or_refused(text):
    for parse in (parse_bandwidth, parse_duration):
        with suppress(ValueError):
            assert 0 <= parse(text) < 1e40


@in_one_folder
@given(
    st.sampled_from([b"", b"\xff\xfe", gzip.compress(b"text")[:12], b"EC02Compressed Data File"]), st.binary()
)
def test_any_bytes_are_a_text_or_an_archive_or_refused(start, rest):
    assert isinstance(decompressed(start + bytes(64) * start.startswith(b"EC") + rest), bytes)
    Path("any").write_bytes(start + rest)
    try:
        assert read_text("any").strip()
    except ValueError as error:
        assert str(error).startswith(str(Path("any").absolute()))


class Unannotated:
    def __init__(self, rate=0.1, name="a"):
        self.given = rate, name


def test_a_quoted_number_is_the_number_where_its_argument_takes_one():
    write_conf("task/quoted", 'defaults: [digits, _self_]\nmodel: {lr: "2e-3", widths: ["64", "8", 10]}')
    model = build(spec_of("task=quoted").task.model, "task.model")
    assert model.configure_optimizers().defaults["lr"] == 0.002
    assert trainer_for(model, Digits(), accelerator="cpu", gradient_clip_val="0.5").gradient_clip_val == 0.5
    own = {"_target_": f"{__name__}.Unannotated", "rate": "3", "name": "007"}
    assert build(own, "task.model").given == (3, "007")


def test_hydras_instructions_work_in_a_nested_component_and_text_stays_text():
    target = f"{__name__}.Unannotated"
    inner = {"_target_": target, "_partial_": True, "_args_": [[1, {"a": 2}]], "name": "${HOME}"}
    factory, _ = build({"_target_": target, "rate": inner}, "task.model").given
    # A module's hyperparameters are copied and pickled.
    assert copy.deepcopy(factory)().given == ([1, {"a": 2}], "${HOME}")
    rounding = build({"_target_": "builtins.round", "_partial_": True, "ndigits": 1}, "task.model")
    assert pickle.loads(pickle.dumps(rounding))(0.26) == 0.3
    broken = {"_target_": target, "rate": {"_target_": "torch.nn.Dropout", "p": 2}}
    with pytest.raises(UsageError, match=r"^task\.model\.rate: dropout probability"):
        build(broken, "task.model")
