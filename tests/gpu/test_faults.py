"""Jobs that are started as users start them, and that must end whatever the GPU is waiting for."""

import os
import subprocess
import sys

import pytest

from tests.gpu.ranks import ENVIRONMENT, HANG_SECONDS, two_scripts


def job(fault, device, folder):
    return two_scripts("tests.gpu.faulty_job", [fault], device, folder)


@pytest.mark.slow
def test_a_rank_that_raises_shows_its_traceback_and_all_end(device, tmp_path):
    (first, heard), (second, shown) = job("raises", device, tmp_path)
    assert first and second
    assert "Traceback" in shown and "ZeroDivisionError: the planted fault" in shown
    assert "Rank 1 failed: ZeroDivisionError" in heard


@pytest.mark.slow
def test_the_stuck_rank_is_named_and_not_one_that_waits_for_its_gpu(device, tmp_path):
    (status, heard), _ = job("stuck", device, tmp_path)
    assert status and "Rank 1 has stood still" in heard


@pytest.mark.slow
def test_a_job_with_a_server_ends_well_after_a_worker_has_died(device, tmp_path):
    (status, said), _ = job("killed", device, tmp_path)
    assert status == 0 and "finished" in said


WITHOUT_COMPILER = """
import torch
from synclab.codecs import Int8
codec, values = Int8(), torch.linspace(-1, 1, 1000, device="cuda")
payload, decoded = values.new_empty(codec.encoded_bytes(1000), dtype=torch.uint8), torch.empty_like(values)
for _ in range(2):
    codec.encode(values, payload, torch.empty_like(values))
codec.decode(payload, decoded)
assert (decoded - values).abs().max() < 0.005
"""


@pytest.mark.slow
def test_without_a_c_compiler_int8_takes_pytorchs_form_and_warns_once(device, tmp_path):
    if device.type != "cuda":
        pytest.skip("Triton builds only for a GPU.")
    variables = os.environ | ENVIRONMENT | {"CC": str(tmp_path / "absent"), "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "always::UserWarning", "-c", WITHOUT_COMPILER]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0 and done.stderr.count("UserWarning: PyTorch's slower forms") == 1, done.stderr
