"""The BCube(n, k) network topology, for the route that uses it and the emulator that builds it.

It has nᵏ nodes with k ports each. A node's address is its number in base n.
"""


def bcube_radix(nodes: int, levels: int) -> int:
    """The n of BCube(n, k) with this many nodes and k levels."""
    radix: int = round(nodes ** (1 / levels))
    if radix**levels != nodes:
        counts = ", ".join(str(n**levels) for n in range(max(2, radix - 1), max(2, radix - 1) + 4))
        raise ValueError(f"A BCube with {levels} ports has n^{levels} nodes, such as {counts}, not {nodes}.")
    return radix


def bcube_switches(nodes: int, levels: int, level: int) -> list[list[int]]:
    """The nodes on each switch of one level: those whose addresses differ in that digit alone."""
    radix = bcube_radix(nodes, levels)
    stride = radix**level
    firsts = (node for node in range(nodes) if node // stride % radix == 0)
    return [[first + digit * stride for digit in range(radix)] for first in firsts]
