"""A gather in which only one message crosses from each site to each other site."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Member = TypeVar("Member")
Swap = Callable[[Any, Sequence[Member], Sequence[Member]], list[Any]]
"""Sends a value to the first members, and returns the value that each of the second has sent."""


def gather_through_gateways(
    value: Any, own: Member, sites: Sequence[Sequence[Member]], swap: Swap[Member]
) -> dict[Member, Any]:
    """Every member's value. The first member of each site passes on those of the others."""
    gateway, *others = next(site for site in sites if own in site)
    if own != gateway:
        (by_site,) = swap(value, [gateway], [gateway])
    else:
        of_site = [value, *swap(None, [], others)]
        gateways = [site[0] for site in sites if site[0] != own]
        of_other_sites = iter(swap(of_site, gateways, gateways))
        by_site = [of_site if site[0] == own else next(of_other_sites) for site in sites]
        swap(by_site, others, [])
    return {
        member: theirs
        for site, values in zip(sites, by_site, strict=True)
        for member, theirs in zip(site, values, strict=True)
    }
