"""Other libraries that benchmarks race against. Each gets an environment of its own."""

import os
import site
import socket
import subprocess
import venv
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import synclab

REQUIREMENTS = {
    # It does not import beside the newest OpenTelemetry.
    "torchft": ["torchft==0.2.0", "opentelemetry-sdk==1.39.*"],
    # Its 8-bit codec fails with a newer NumPy.
    "hivemind": ["hivemind==1.1.12", "numpy==2.2.*"],
}
# It would otherwise ask routers and relays for a way out.
HIVEMIND_STAYS_HERE = {"nat_port_map": False, "auto_nat": False, "use_relay": False}
_BOOTSTRAP = """
import pathlib, socket, time, hivemind
dht = hivemind.DHT(host_maddrs=["/ip4/{host}/tcp/0"], start=True, **{options})
pathlib.Path({path!r}).write_text(str(dht.get_visible_maddrs()[0]))
sign_of_life = socket.create_server(("{host}", {port}))
time.sleep(1e6)
"""


def programs_of(library: str, folder: Path) -> Path:
    """Its environment borrows this one's PyTorch, so that all contenders run on the same build."""
    home = folder / f"{library}-environment"
    if not (home / "installed").exists():
        venv.create(home, with_pip=True, clear=True)
        borrowed = [*site.getsitepackages(), str(Path(synclab.__file__).parents[1])]
        (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(borrowed))
        install = [home / "bin" / "python", "-m", "pip", "install", "-q", *REQUIREMENTS[library]]
        subprocess.run(install, check=True)
        (home / "installed").touch()
    return home / "bin"


def lighthouse(programs: Path, address: str, nodes: int) -> list[str]:
    """The command of torchft's server."""
    # By default it waits 5 s for a silent node. A short join_timeout_ms would leave out living ones.
    flags = {"bind": address, "min_replicas": nodes - 1, "quorum_tick_ms": 20, "heartbeat_timeout_ms": 1000}
    return [str(programs / "torchft_lighthouse"), *(f"--{key}={value}" for key, value in flags.items())]


def hivemind_bootstrap(programs: Path, address: str, path: Path) -> list[str]:
    """The command of a first peer, which writes its own address to ``path``, and then listens on this one."""
    host, port = address.split(":")
    program = _BOOTSTRAP.format(host=host, port=port, path=str(path), options=HIVEMIND_STAYS_HERE)
    return [str(programs / "python"), "-c", program]


def torchft_manager(load: Callable, state: Callable, nodes: int, timeout: timedelta, *, averaging: bool):
    """On a node whose variables a churn benchmark has set."""
    address = os.environ["CHURN_ADDRESS"]
    # torchft tells its peers this host's name, and the emulated nodes have none.
    socket.gethostname = lambda: address
    import torch.distributed as dist
    import torchft

    store = dist.TCPStore(address, 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(timeout),
        load,
        state,
        min_replica_size=nodes - 1,
        use_async_quorum=not averaging,
        timeout=timeout,
        connect_timeout=timeout,
        rank=0,
        world_size=1,
        store_addr=address,
        store_port=store.port,
        lighthouse_addr=f"http://{os.environ['CHURN_SERVICE']}",
        replica_id=f"node{os.environ['CHURN_NODE']}",
        init_sync=False,
    )
    # The store must live as long as the manager.
    manager.own_store = store
    return manager
