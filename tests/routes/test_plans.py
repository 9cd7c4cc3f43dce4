"""The plans, played out on paper: sets of contributors stand in for values."""

from hypothesis import given
from hypothesis import strategies as st

from synclab import routes
from synclab._bcube import bcube_switches
from synclab.routes.plans import circulant


def play(plans, held):
    """``held[node][atom]`` lists the nodes whose values are in it. Returns atoms sent by each port."""
    sent, reducing = {}, len(plans[0].reduce)
    for number, stages in enumerate(zip(*([*plan.reduce, *plan.gather] for plan in plans), strict=True)):
        mail = [(node, peer, atoms) for node, stage in enumerate(stages) for peer, atoms in stage.sends]
        awaited = [(peer, node, atoms) for node, stage in enumerate(stages) for peer, atoms in stage.receives]
        assert sorted(map(repr, mail)) == sorted(map(repr, awaited))
        before = [[list(atom) for atom in node] for node in held]
        for node, peer, atoms in mail:
            sent[node, stages[node].port] = sent.get((node, stages[node].port), 0) + len(atoms)
            for atom in atoms:
                held[peer][atom] = (held[peer][atom] if number < reducing else []) + before[node][atom]
    return sent


@st.composite
def route_and_nodes(draw):
    ports = ["port"] * draw(st.integers(1, 3))
    if draw(st.booleans()):
        return routes.BML(interfaces=ports), draw(st.integers(2, 4)) ** len(ports)
    flat = [routes.Ring(), routes.ParameterServer(), routes.ShardedParameterServer()]
    return draw(st.sampled_from([*flat, routes.Striped(interfaces=ports)])), draw(st.integers(2, 12))


@given(route_and_nodes())
def test_every_node_ends_with_every_contribution_once_at_the_stated_cost(case):
    route, nodes = case
    lanes = list(zip(*(route.lanes(node, nodes) for node in range(nodes)), strict=True))
    atoms, sent = len(lanes[0][0].owners), {}
    for plans in lanes:
        held = [[[node] for _ in range(atoms)] for node in range(nodes)]
        for port, count in play(plans, held).items():
            sent[port] = sent.get(port, 0) + count
        assert all(sorted(atom) == list(range(nodes)) for node in held for atom in node)
    cost = route.sum_cost(atoms * len(lanes), nodes)
    assert (max(sent.values()), sum(sent.values())) == (cost.port_bytes, cost.total_bytes)
    assert len(plans[0].reduce + plans[0].gather) == cost.hops


@given(route_and_nodes())
def test_a_gather_brings_each_owners_atom_to_all_at_the_stated_cost(case):
    route, nodes = case
    total = 0
    for plans in zip(*(route.gather_lanes(node, nodes) for node in range(nodes)), strict=True):
        held = [[[node] * (owner == node) for owner in plans[0].owners] for node in range(nodes)]
        total += sum(play(plans, held).values())
        assert held == [[[owner] for owner in plans[0].owners]] * nodes
    assert total == route.gather_cost(len(route.interfaces), nodes).total_bytes


@given(st.integers(2, 40))
def test_the_circulant_plan_sums_with_a_rings_bytes_in_few_hops(nodes):
    plans = [circulant(node, nodes) for node in range(nodes)]
    held = [[[node] for _ in plans[0].owners] for node in range(nodes)]
    sent = play(plans, held)
    assert all(sorted(atom) == list(range(nodes)) for node in held for atom in node)
    assert set(sent.values()) == {2 * (nodes - 1)}
    assert len(plans[0].gather) <= 3


def test_bml_on_nine_nodes_sends_6_2_2_and_6_pieces_to_its_own_switches():
    assert bcube_switches(9, 2, 0)[1] == [3, 4, 5] and bcube_switches(9, 2, 1)[1] == [1, 4, 7]
    for part, plan in enumerate(routes.BML().lanes(4, 9)):
        stages = plan.reduce + plan.gather
        assert [sum(len(atoms) for _, atoms in stage.sends) for stage in stages] == [6, 2, 2, 6]
        assert [stage.port for stage in stages] == [part, 1 - part, 1 - part, part]
        assert all({peer for peer, _ in stage.sends} == [{3, 5}, {1, 7}][stage.port] for stage in stages)
