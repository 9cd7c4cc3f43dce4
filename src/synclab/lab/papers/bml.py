"""The claims of the BML paper, which compares its all-reduce on a BCube network with a parameter server.

Both make the same updates, so the claims compare the time of a step.
"""

from collections.abc import Iterator

from synclab._bcube import bcube_radix
from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, share, sooner
from synclab.lab.papers.figures import Pair, across, by_seed, median
from synclab.lab.report.races import Race
from synclab.lab.report.tables import hardware

PAPER = Paper(
    "BML",
    "BML: A High-performance, Low-cost Gradient Synchronization Algorithm for DML Training",
    "NeurIPS 2018",
    "LeNet-5 and VGG-19 on nine servers of two GPUs.",
)


def claims(races: list[Race]) -> Iterator[Claim]:
    sharded = _on_a_bcube(races, "sharded_ps")
    if not sharded:
        return
    trained_to_target = [pair for pair in sharded if not figures.is_cut_short(pair.race)] or sharded
    bcube = _cluster_of(trained_to_target[0])
    yield _synchronisation_time(trained_to_target, bcube.network.ports)
    yield _switches(bcube)
    why = f"Bandwidth alone never saves more than {1 - 1 / bcube.network.ports:.0%} of this server's step."
    yield _job_time(sharded, "a sharded server", why)
    if single := _on_a_bcube(races, "ps"):
        why = "All traffic passes one port, so this is an easier baseline than the one that gives 1/k."
        yield _job_time(single, "one server", why)


def _synchronisation_time(pairs: list[Pair], ports: int) -> Claim:
    server = median(across(by_seed(pair.baseline, figures.transfer_per_step) for pair in pairs))
    bml = median(across(by_seed(pair.method, figures.transfer_per_step) for pair in pairs))
    return Claim(
        PAPER,
        says=f"Synchronisation takes 1/k of a parameter server's time: {share(ports)} for k = {ports}",
        gains=across(pair.gains(figures.transfer_per_step) for pair in pairs),
        bars=Bars.of_published(ports),
        unit=share,
        basis=pairs[0].race.example.spec.timing,
        setting=figures.setting_of(pair.race for pair in pairs),
        explanation=f"A step waits {bml * 1e3:.0f} ms against {server * 1e3:.0f} ms, with the CPU's work on "
        "the messages, which a second port does not shorten.",
        entrants=figures.entrants_of(pairs),
    )


def _switches(bcube: Cluster) -> Claim:
    ports = bcube.network.ports
    radix = bcube_radix(bcube.nodes, ports)
    in_fat_tree, _ = hardware(bcube.model_copy(update={"network": Network()}), radix)
    in_bcube, _ = hardware(bcube, radix)
    return Claim(
        PAPER,
        says=f"It needs k/5 of the switches: {share(5 / ports)}",
        gains={0: in_fat_tree / in_bcube},
        bars=Bars.of_published(5 / ports),
        unit=share,
        basis="counted",
        setting=f"{bcube.wiring_in_words()}.",
        explanation=f"{in_bcube} switches against {in_fat_tree}, with the Fat-Tree counted by the paper's "
        "own formula.",
    )


def _job_time(pairs: list[Pair], server: str, why: str) -> Claim:
    """The paper says "up to", so each seed counts with its best setting."""
    transfer = median(across((by_seed(pair.baseline, figures.transfer_share) for pair in pairs), max))
    return Claim(
        PAPER,
        says=f"Jobs end up to 56.4% sooner; here against {server}",
        gains=across((pair.gains(figures.seconds_per_step) for pair in pairs), max),
        bars=Bars.of_published(1 / (1 - 0.564)),
        unit=sooner,
        basis=pairs[0].race.example.spec.timing,
        setting=figures.setting_of(pair.race for pair in pairs),
        explanation=f"Synchronisation is at most {transfer:.0%} of the server's step here. {why}",
        entrants=figures.entrants_of(pairs),
    )


def _on_a_bcube(races: list[Race], server: str) -> list[Pair]:
    """The pairs of that server and BML in which BML had the network that it is made for."""
    return [pair for pair in figures.pairs(races, server, "bml") if _is_bcube(_cluster_of(pair))]


def _cluster_of(pair: Pair) -> Cluster:
    return pair.method.records[0].spec.used_cluster


def _is_bcube(cluster: Cluster) -> bool:
    return cluster.network.topology == "bcube" and cluster.network.ports > 1 and cluster.nodes > 1
