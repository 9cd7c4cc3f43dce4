import json
import re
from pathlib import Path

import pytest

import synclab
from synclab.lab.cli import main
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.runs.folder import Point, Result, RunFolder


def planned(capsys, *words):
    assert main(["plan", *words]) == 0
    return capsys.readouterr().out


def row(text, algorithm):
    return re.split(r"\s{2,}", next(line for line in text.splitlines() if line.startswith(f"{algorithm}  ")))


def test_a_bare_size_is_ranked_by_a_guess_with_a_line_that_runs(capsys, browser):
    Path("conf/algorithm").mkdir(parents=True)
    Path("conf/algorithm/<b>mine.yaml").write_text("strategy: {_target_: synclab.GradientSyncStrategy}")
    text = planned(capsys, "--parameters", "25M", "--step-time", "0.5s", "cluster.network.bandwidth=1Gbps")
    assert "which are a guess" in text and "DDP's bottleneck is bandwidth" in text
    # Four nodes each send one and a half times 100 MB.
    assert row(text, "ddp")[3] == row(text, "<b>mine")[3] == "600 MB"
    line = text.split("Use ")[1].splitlines()[1].strip()
    assert eval(line, {"synclab": synclab, "Trainer": lambda strategy, **_: strategy}).__module__.startswith(
        "synclab"
    )
    page = browser.new_page()
    page.goto(Path("results/plan.html").resolve().as_uri())
    assert page.locator("td", has_text="<b>mine").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]


def finish(algorithm, samples):
    (run,) = expand(Catalogue(), {"task": ["digits"], "algorithm": [algorithm]})
    folder = RunFolder(Path("results", "earlier", "runs", algorithm))
    point = Point(step=9, samples=samples or 1, seconds=1, bytes_sent=0, train_loss=None, value=0.9)
    folder.write_spec(run.spec)
    folder.write_result(Result(id="", status="ok", curve=[point], target_step=samples and 9))


@pytest.mark.slow
def test_finished_runs_give_times_to_target_and_one_node_may_win(capsys):
    finish("single", 3200)
    assert "which are a guess" in planned(capsys, "task=digits", "algorithm=ddp")
    for algorithm, samples in {"ddp": 6400, "diloco": 64000, "int8": None}.items():
        finish(algorithm, samples)
    text = planned(capsys, "task=digits", "algorithm=ddp,ring,diloco,int8,streaming")
    for algorithm, samples in {"ddp": 6400, "ring": 6400, "single_node": 3200, "diloco": 64000}.items():
        seconds, rate = (
            float(cell.removesuffix(" s").replace(",", "")) for cell in row(text, algorithm)[1:3]
        )
        assert seconds == pytest.approx(samples / rate, rel=0.02)
    assert row(text, "int8")[1] == "missed"
    assert "never run: streaming" in text and "train on the fastest node alone" in text
    assert "Use single_node" in text


def test_a_task_with_steps_is_timed_on_the_link_that_its_slowness_asks_for(capsys):
    words = "task=transformer", "cluster.network.slowness=50", "algorithm=ddp,auto"
    text = planned(capsys, *words)
    # Equal devices take 64 ms for their passes, and the all-reduce takes 50 times that, without headers.
    assert 1 < float(row(text, "ddp")[1].removesuffix(" s").replace(",", "")) / (400 * 51 * 0.064) < 1.1
    assert (row(text, "ddp")[-1], row(text, "auto")[-1]) == ("DDP's", "a guess")


@pytest.mark.slow
def test_a_pilot_replaces_the_guess(capsys):
    Path("conf/task").mkdir(parents=True)
    task = Path(synclab.__file__).parents[2].joinpath("conf/task/digits.yaml").read_text()
    Path("conf/task/short.yaml").write_text(
        task.split("target: 0.95")[0] + f"steps: 24\n{task.splitlines()[-1]}"
    )
    words = "task=short", "cluster.nodes=2", "algorithm=ddp", "task.search.tries=1", "--pilot"
    assert row(planned(capsys, *words), "single_node")[-1] == "pilot"


def test_a_hugging_face_config_with_lora_counts_what_is_trained_and_what_fits(capsys):
    shape = {"n_layer": 6, "n_embd": 768, "architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}
    Path("config.json").write_text(json.dumps(shape))
    words = "--model", "config.json", "--lora-rank", "8", "--step-time", "1s", "--memory", "332MB"
    text = planned(
        capsys, *words, "cluster.nodes=2", "cluster.devices_per_node=4", "algorithm=ddp,delta_fusion"
    )
    # Two factors beside each layer's 768 × 2304 attention matrix, and distilgpt2's 81,912,576 parameters.
    assert f"{6 * 8 * (768 + 2304):,} trained parameters" in text and "328 MB are frozen" in text
    assert row(text, "ddp")[3] == "1.18 MB" and "do not fit the memory: delta_fusion" in text


TWO_NODES = "cluster.nodes=2", "cluster.network.bandwidth=1Gbps"
HALF_A_BILLION = "--parameters", "494M", "--step-time", "1s", *TWO_NODES


def test_half_a_billion_parameters_fit_two_cards_of_24_gb_and_beat_one(capsys):
    # Half of a card is left to the activations.
    text = planned(capsys, *HALF_A_BILLION, "--memory", "12GB", "algorithm=ddp,auto")
    assert "Use auto" in text and "auto would choose PartialAveragingStrategy()" in text
    assert float(row(text, "auto")[1]) > 1.5 * float(row(text, "single_node")[1])
    # 16 bytes for each parameter, and 1.2 copies in the place of DDP's buckets.
    assert "auto needs 10.3 GB on each device" in text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--memory 9GB", "(accelerate=False)"),
        ("--precision bf16 --optimizer adamw8bit", "one device alone holds 2.96 GB"),
        ("--optimizer Muon --memory 24GB,9GB --host-memory 64GB,3GB", "(accelerate=False)"),
        (
            "--integration hf",
            "synclab.hf.Trainer(model, arguments, algorithm=synclab.algorithms.Auto(lossy=True))",
        ),
        ("--integration loop", "synclab.attach(model, optimizer, synclab.algorithms.Auto(lossy=True))"),
    ],
)
@pytest.mark.slow(keep=".*(memory 9GB|Muon|hf)")
def test_the_answer_follows_the_users_setup(capsys, words, said):
    assert said in planned(capsys, *HALF_A_BILLION, *words.split(), "algorithm=auto")


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("--parameters 1M", "Give --step-time"),
        ("--parameters 1M --step-time 5", "Write '5 ms'"),
        ("task=digits --pilot", "a task that has steps"),
        ("task=transformer cluster.launcher=torchrun cluster.nodes=128 --pilot", "at most 64 devices"),
        ("task=kinds_of_text algorithm=auto", "own_data=true"),
        ("--lora-rank 8", "goes with --model"),
        ("--parameters 1B --step-time 1s --memory 8GB", "shard the model"),
        ("--parameters 1M --step-time 1s --memory 8GB,8GB,8GB", "one for each"),
        ("--batch-size 8", "task.data.batch_size"),
        ("cluster.nodes=2,4", "several values"),
        ("algorithm=dilocco", "Did you mean 'diloco'"),
    ],
)
def test_a_bad_question_is_refused_with_the_fix(capsys, words, fix):
    assert main(["plan", *words.split()]) == 2
    assert fix in capsys.readouterr().err


@pytest.mark.slow
def test_nodes_with_data_of_their_own_get_an_algorithm_for_that_and_none_is_dropped(capsys):
    text = planned(capsys, "task=kinds_of_text", "cluster=emulated_mixed", "cluster.network.slowness=50")
    assert "own_data=True" in text.split("Use ")[1]
    assert "do not suit the task's partition: single_node" in text
