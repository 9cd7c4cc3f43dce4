"""Each route's all-reduce as data: who sends which part to whom, in which order.

A chunk of a tensor is cut into equal *atoms*. A plan first reduces each atom onto the node that owns it, and
then gathers the finished atoms to all nodes. The functions here return one node's ``Plan``, and send nothing.
``pipeline.py`` runs the plans.
"""

from dataclasses import dataclass
from functools import cache

Transfer = tuple[int, range]
"""A peer node, and the atoms that go to it or come from it."""
# In each round of the circulant plan, the atoms that a node holds grow by this factor.
_RADIX = 4


@dataclass(frozen=True)
class Stage:
    """Transfers that may travel together. A stage starts when the one before has received everything."""

    port: int
    """Which of the node's network interfaces carries them."""
    sends: list[Transfer]
    receives: list[Transfer]

    def reversed(self) -> "Stage":
        """The same transfers in the opposite direction, which turns a reduce stage into a gather stage."""
        return Stage(self.port, self.receives, self.sends)


@dataclass(frozen=True)
class Plan:
    """One node's part in a sum.

    After the ``reduce`` stages, atom a is complete on node ``owners[a]``. The ``gather`` stages spread it.
    """

    owners: list[int]
    reduce: list[Stage]
    gather: list[Stage]


def _atom(index: int) -> range:
    return range(index, index + 1)


def ring(node: int, nodes: int, port: int = 0) -> Plan:
    """A ring all-reduce: in every stage, each node passes one atom to the next node."""

    def passing_on(first: int) -> list[Stage]:
        atoms = [_atom((first - step) % nodes) for step in range(nodes)]
        after = (node + 1) % nodes
        before = (node - 1) % nodes
        return [Stage(port, [(after, atoms[step])], [(before, atoms[step + 1])]) for step in range(nodes - 1)]

    return Plan(list(range(nodes)), passing_on(node - 1), passing_on(node))


@cache
def circulant_rounds(nodes: int) -> list[list[tuple[int, int]]]:
    """The rounds of Bruck's all-gather (https://doi.org/10.1109/71.642949), as (distance, length) pairs.

    A node holds its own item followed by those of the next nodes. For each pair of a round, it receives the
    first ``length`` items that the node ``distance`` ahead holds. Up to four nodes take one round.
    """
    rounds = []
    held = 1
    while held < nodes:
        distances = range(held, min(_RADIX * held, nodes), held)
        rounds.append([(distance, min(held, nodes - distance)) for distance in distances])
        held *= _RADIX
    return rounds


@cache
def circulant(node: int, nodes: int) -> Plan:
    """An all-reduce by Bruck's rounds: a ring's bytes, in a number of stages logarithmic in the nodes."""

    def transfers(peer: int, first: int, length: int) -> list[Transfer]:
        first %= nodes
        # Atoms that wrap around the end are two runs.
        runs = range(first, min(first + length, nodes)), range(first + length - nodes)
        return [(peer % nodes, atoms) for atoms in runs if atoms]

    gather = []
    for pairs in circulant_rounds(nodes):
        stage = Stage(0, [], [])
        for distance, length in pairs:
            stage.sends.extend(transfers(node - distance, node, length))
            stage.receives.extend(transfers(node + distance, node + distance, length))
        gather.append(stage)
    return Plan(list(range(nodes)), [stage.reversed() for stage in reversed(gather)], gather)


def server(node: int, nodes: int) -> Plan:
    """A sum on one parameter server: node 0, which is a worker too."""
    if node == 0:
        upload = Stage(0, [], [(peer, _atom(0)) for peer in range(1, nodes)])
    else:
        upload = Stage(0, [(0, _atom(0))], [])
    return Plan([0], [upload], [upload.reversed()])


def server_gather(node: int, nodes: int) -> Plan:
    """An all-gather through node 0, which collects each node's atom and hands every node the others."""

    def others(peer: int) -> list[range]:
        return [range(peer), range(peer + 1, nodes)]

    if node == 0:
        upload = Stage(0, [], [(peer, _atom(peer)) for peer in range(1, nodes)])
        download = Stage(0, [(peer, atoms) for peer in range(1, nodes) for atoms in others(peer)], [])
    else:
        upload = Stage(0, [(0, _atom(node))], [])
        download = Stage(0, [], [(0, atoms) for atoms in others(node)])
    return Plan(list(range(nodes)), [], [upload, download])


def among(node: int, members: list[int]) -> Plan:
    """A sharded parameter server among ``members``, which are some of the nodes."""
    plan = levels(members.index(node), len(members), [0])

    def renumbered(stage: Stage) -> Stage:
        sends = [(members[peer], atoms) for peer, atoms in stage.sends]
        return Stage(0, sends, [(members[peer], atoms) for peer, atoms in stage.receives])

    return Plan(members, list(map(renumbered, plan.reduce)), list(map(renumbered, plan.gather)))


def through_gateways(node: int, sites: list[list[int]]) -> Plan:
    """A sum in which only the first node of each site, its gateway, talks to other sites.

    A gateway adds up its site's chunks, and then the gateways act as a sharded parameter server.
    """
    gateways = [site[0] for site in sites]
    gateway, *others = next(site for site in sites if node in site)
    whole = range(len(sites))
    if node == gateway:
        reduce = [Stage(0, [], [(other, whole) for other in others]), *among(node, gateways).reduce]
    else:
        # The empty stage lasts while the gateways exchange, since all nodes need equally many stages.
        reduce = [Stage(0, [(gateway, whole)], []), Stage(0, [], [])]
    return Plan(gateways, reduce, [stage.reversed() for stage in reversed(reduce)])


def levels(node: int, radix: int, order: list[int]) -> Plan:
    """Reduce-scatter on each level of a BCube in ``order``, then all-gather back along them.

    A node's address is its number in base ``radix``; those that differ in digit l alone share a switch on
    port l. With one level, this is the sharded parameter server.
    """
    held = range(radix ** len(order))
    reduce = []
    for level in order:
        digit = node // radix**level % radix
        width = len(held) // radix
        pieces = [held[index * width : (index + 1) * width] for index in range(radix)]
        # Starting from its own neighbour, no node is everyone's first destination.
        others = [(digit + shift) % radix for shift in range(1, radix)]
        peers = [node + (other - digit) * radix**level for other in others]
        held = pieces[digit]
        sends = [(peer, pieces[other]) for peer, other in zip(peers, others, strict=True)]
        reduce.append(Stage(level, sends, [(peer, held) for peer in peers]))

    def owner(atom: int) -> int:
        return sum(atom // radix**place % radix * radix**level for place, level in enumerate(order[::-1]))

    gather = [stage.reversed() for stage in reversed(reduce)]
    return Plan([owner(atom) for atom in range(radix ** len(order))], reduce, gather)
