"""BML against a sharded parameter server. Both make the same updates, so their steps are compared."""

from collections.abc import Iterator

from synclab._bcube import bcube_radix
from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, share, sooner
from synclab.lab.papers.figures import across, by_seed, middle, ratios
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.tables import hardware

PAPER = Paper(
    "BML",
    "BML: A High-performance, Low-cost Gradient Synchronization Algorithm for DML Training",
    "NeurIPS 2018",
    "LeNet-5 and VGG-19 on nine servers of two GPUs.",
)


def claims(races: list[Race]) -> Iterator[Claim]:
    pairs = figures.pairs(races, "sharded_ps", "bml")
    met = [(race, server, bml) for race, server, bml in pairs if _is_bcube(bml.records[0].spec.used_cluster)]
    if not met:
        return
    every = met
    timing = met[0][0].example.spec.timing
    met = [each for each in every if not figures.is_cut_short(each[0])] or every
    bcube = met[0][2].records[0].spec.used_cluster
    full = bcube.model_copy(update={"network": Network()})
    k = bcube.network.ports

    theirs = middle(across(by_seed(server, figures.transfer_in_a_step) for _, server, _ in met))
    ours = middle(across(by_seed(bml, figures.transfer_in_a_step) for _, _, bml in met))
    yield Claim(
        PAPER,
        f"Synchronisation takes 1/k of a parameter server's time: {share(k)} for k = {k}",
        across(ratios(server, bml, figures.transfer_in_a_step) for _, server, bml in met),
        Bars.of_published(k),
        share,
        timing,
        figures.setting_of(race for race, _, _ in met),
        f"A step waits {ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms, with the CPU's work on the "
        "messages, which a second port does not shorten.",
    )

    radix = bcube_radix(bcube.nodes, k)
    many = hardware(full, radix)[0]
    few = hardware(bcube, radix)[0]
    yield Claim(
        PAPER,
        f"It needs k/5 of the switches: {share(5 / k)}",
        {0: many / few},
        Bars.of_published(5 / k),
        share,
        "counted",
        f"{bcube.wiring_in_words()}.",
        f"{few} switches against {many}, with the Fat-Tree counted by the paper's own formula.",
    )

    why = f"Bandwidth alone never saves more than {1 - 1 / k:.0%} of this server's step."
    yield _jobs(every, "a sharded server", why)
    if single := [
        each for each in figures.pairs(races, "ps", "bml") if _is_bcube(each[2].records[0].spec.used_cluster)
    ]:
        why = "All traffic passes one port, so this is an easier baseline than the one that gives 1/k."
        yield _jobs(single, "one server", why)


def _jobs(met: list[tuple[Race, Entrant, Entrant]], server: str, why: str) -> Claim:
    transfer = middle(across((by_seed(theirs, figures.transfer_share) for _, theirs, _ in met), max))
    return Claim(
        PAPER,
        f"Jobs end up to 56.4% sooner; here against {server}",
        across((ratios(theirs, bml, figures.a_step) for _, theirs, bml in met), max),
        Bars.of_published(1 / (1 - 0.564)),
        sooner,
        met[0][0].example.spec.timing,
        figures.setting_of(race for race, _, _ in met),
        f"Synchronisation is at most {transfer:.0%} of the server's step here. {why}",
    )


def _is_bcube(cluster: Cluster) -> bool:
    return cluster.network.topology == "bcube" and cluster.network.ports > 1 and cluster.nodes > 1
