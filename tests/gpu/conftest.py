import pytest
import torch

from tests.gpu.ranks import Ranks


def pytest_addoption(parser):
    parser.addoption(
        "--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the tests themselves"
    )


@pytest.fixture(scope="session")
def device(request):
    if request.config.getoption("--device", "cuda") == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no CUDA device.")
    return torch.device("cuda", 0)


@pytest.fixture(scope="session", params=["gloo", "nccl"])
def ranks(request, device):
    """Four ranks that share a device over gloo; then up to four over NCCL, each with a GPU of its own."""
    devices = [device] * 4
    if request.param == "nccl":
        if device.type != "cuda":
            pytest.skip("NCCL needs a GPU.")
        count = max(count for count in (1, 2, 4) if count <= torch.cuda.device_count())
        devices = [torch.device("cuda", index) for index in range(count)]
    running = Ranks(request.param, devices)
    yield running
    running.stop()
