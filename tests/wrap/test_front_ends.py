"""Other people's trainers, unchanged, beside their stock runs. `make test-all` installs them."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.docs.manual import text_of
from tests.support import assert_close
from tests.wrap.front_ends import EXAMPLES, SYNCLAB, TORCHRUN, held_out_loss, run

pytestmark = pytest.mark.slow
STEPS = 30
NEEDS = {
    "trl_sft": "trl",
    "trl_dpo": "trl",
    "trl_grpo": "trl",
    "sentence_embeddings": "sentence_transformers",
    "accelerate_loop": "accelerate",
    "lightning_script": "lightning",
    "llamafactory": "llamafactory",
}
WAYS = {
    "stock": [],
    "exact": [SYNCLAB, "wrap"],
    "alone": [SYNCLAB, "wrap", "--algorithm", "partial_averaging", "--set", "every=3"],
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(sys.executable, EXAMPLES / "prepare.py")
    return folder


def trained(name, way):
    """The output and the weights."""
    if name != "llamafactory":
        output = run(*WAYS[way], *TORCHRUN, EXAMPLES / f"{name}.py", "--steps", STEPS, "--out", way)
        return output, torch.load(Path(way, "weights.pt"))
    # It starts torchrun itself.
    programs = Path(sys.executable).parent
    changes = f"max_steps={STEPS}", "warmup_steps=3", f"output_dir={way}"
    command = programs / "llamafactory-cli", "train", EXAMPLES / "llamafactory.yaml", *changes
    ranks = {"FORCE_TORCHRUN": "1", "NPROC_PER_NODE": "2", "MASTER_ADDR": "127.0.0.1"}
    output = run(*WAYS[way], *command, PATH=f"{programs}:/usr/bin:/bin", **ranks)
    return output, load_file(Path(way, "model.safetensors"))


@pytest.mark.parametrize("name", NEEDS)
def test_it_ends_on_the_stock_weights_by_default_and_learns_with_replicas_that_train_alone(name, prepared):
    if find_spec(NEEDS[name]) is None:
        pytest.skip(f"{NEEDS[name]} is not installed.")
    recipe = "llamafactory-cli train llamafactory.yaml" if name == "llamafactory" else f"`{name}.py`"
    assert recipe in text_of("wrap")
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    stock, exact, alone = (trained(name, way) for way in WAYS)
    assert "now synchronises with Auto()" in exact[0]
    # Where one core is busy, Auto cuts unequal batches. Their sum rounds otherwise, and Adam magnifies that.
    is_cut = "chose BatchOrchestration" in exact[0]
    assert_close(exact[1], stock[1], 5e-5 if is_cut else 1e-6)
    assert "now synchronises with PartialAveraging(every=3)" in alone[0]
    assert held_out_loss(alone[0]) < 1.05 * held_out_loss(stock[0])
    assert not all(map(torch.equal, alone[1].values(), stock[1].values()))
