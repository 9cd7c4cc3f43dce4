"""An all-gather in which only one message crosses from each site to each other site.

A *site* is a set of members behind one slow link. Both the fixed and the elastic group use this.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Member = TypeVar("Member")
Swap = Callable[[Any, Sequence[Member], Sequence[Member]], list[Any]]
"""``swap(value, receivers, senders)`` sends the value to the receivers, and returns the senders' values."""


def gather_through_gateways(
    value: Any, own: Member, sites: Sequence[Sequence[Member]], swap: Swap[Member]
) -> dict[Member, Any]:
    """Every member's value. Each site's first member is its gateway, and relays the others' values."""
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
