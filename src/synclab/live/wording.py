"""A job's status in words: the line that the job prints, and the table of ``synclab status``."""

from collections.abc import Callable

from synclab.live.status import Host, Status

_UNKNOWN = "-"
# A prediction cannot tell speeds apart that are closer than this.
_SAME_SPEED = 0.05


def printable(text: str) -> str:
    """The text with each control character written out, so that it cannot steer a terminal."""
    return "".join(sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in text)


def line(status: Status) -> str:
    """The progress line that the leader prints: what was measured, and below it what is predicted."""
    start = f"synclab, at step {status.step:,}: {duration(status.step_seconds or 0)} a step."
    measured = [start, _about_hosts(status), _about_links(status)]
    predicted = [_savings(status), _quality(status)]
    return "\n  ".join(" ".join(filter(None, sentences)) for sentences in (measured, predicted))


def table(status: Status) -> list[list[str]]:
    """The table of ``synclab status``: a header, and a row for each host."""
    rows = [["host", "devices", "speed", "share", "link", "latency", "traffic", "busy", ""]]
    for host in status.hosts:
        remarks = []
        if host is status.slow_host:
            remarks.append("slowest host")
        if host is status.slow_link:
            remarks.append("slowest link")
        if host.silent_seconds is not None:
            remarks.append(f"silent for {duration(host.silent_seconds)}")
        figures = [
            _cell(_percent, host.speed),
            _cell(_percent, host.share),
            _cell(_bandwidth, host.rate),
            _cell(duration, host.latency),
            _cell(_bandwidth, host.traffic),
            _cell(_percent, host.busy),
        ]
        rows.append([_label(status, host), str(host.devices), *figures, ", ".join(remarks)])
    return rows


def conclusions(status: Status) -> list[str]:
    """The sentences below the table."""
    if status.step_seconds is None:
        return ["The first steps have yet to be timed."]
    sentences = [_savings(status), _quality(status)]
    if len(status.sites) > 1 and status.slow_link is None:
        sentences.insert(0, _about_sites(status))
    if status.speedup_over_ddp is None and not any(host.rate for host in status.hosts):
        sentences.append("This algorithm does not measure the links, so DDP's time is not predicted.")
    return list(filter(None, sentences))


def duration(seconds: float) -> str:
    """A duration in the unit that suits it, such as "4.2 ms" or "17 min"."""
    if seconds < 0.9995:
        return f"{_rounded(1e3 * seconds)} ms"
    if seconds < 120:
        return f"{_rounded(seconds)} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def _rounded(value: float) -> str:
    """The value with one decimal below 10, and none from there on."""
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


def _label(status: Status, host: Host) -> str:
    return f"{printable(host.name)} ({'rank' if status.is_one_node else 'node'} {host.number})"


def _about_hosts(status: Status) -> str:
    if (host := status.slow_host) is None:
        timed = sum(host.speed is not None for host in status.hosts)
        return "The devices are about equally fast." if timed > 1 else ""
    return (
        f"The slowest host is {_label(status, host)}, with {_cell(_percent, host.speed)} of the fastest's "
        f"speed and {_cell(_percent, host.share)} of the samples."
    )


def _about_links(status: Status) -> str:
    if (host := status.slow_link) is not None:
        busy = "" if host.busy is None else f" and {_percent(host.busy)} busy"
        return f"The slowest link is that of {_label(status, host)}, at {_cell(_bandwidth, host.rate)}{busy}."
    if len(status.sites) > 1:
        return _about_sites(status)
    busiest = max(status.hosts, key=lambda host: host.traffic or 0, default=None)
    if busiest is None or busiest.traffic is None:
        return ""
    if busiest.rate is None or busiest.busy is None:
        return f"The busiest link carries {_bandwidth(busiest.traffic)}."
    return f"The links have {_bandwidth(busiest.rate)}, and are up to {_percent(busiest.busy)} busy."


def _about_sites(status: Status) -> str:
    names = []
    for first, *others in status.sites:
        label = _label(status, first)
        names.append(f"{label} with {len(others)} more" if others else label)
    rate = _cell(_bandwidth, status.rate_between_sites)
    return f"The slowest link, at {rate}, lies between these sites: {'; '.join(names)}."


def _savings(status: Status) -> str:
    comparisons = {
        "DDP": (status.speedup_over_ddp, status.saved_over_ddp),
        "the fastest node alone": (status.speedup_over_one_node, status.saved_over_one_node),
    }
    parts = []
    for other, (speedup, saved) in comparisons.items():
        if speedup is None or saved is None:
            continue
        if abs(speedup - 1) < _SAME_SPEED:
            parts.append(f"as fast as {other}")
        else:
            total = f"{duration(abs(saved))} {'saved' if saved >= 0 else 'lost'}"
            decimals = 1 if speedup > 1 else 2
            parts.append(f"{speedup:,.{decimals}f}× as fast as {other} ({total})")
    return f"Predicted, for the same samples: {' and '.join(parts)}." if parts else ""


def _quality(status: Status) -> str:
    if status.loss_bound is None:
        return "The updates may differ from DDP's, and no bound on the loss is known."
    if status.loss_bound == 0:
        return "The updates are DDP's."
    return f"Expect a final loss that is at most {status.loss_bound:.2g} above DDP's."


def _cell(form: Callable[[float], str], value: float | None) -> str:
    return _UNKNOWN if value is None else form(value)


def _percent(share: float) -> str:
    return f"{share:.0%}"


def _bandwidth(bytes_per_second: float) -> str:
    bits = 8 * bytes_per_second
    if bits >= 1e9:
        return f"{_rounded(bits / 1e9)} Gbit/s"
    if bits >= 1e6:
        return f"{_rounded(bits / 1e6)} Mbit/s"
    return f"{_rounded(bits / 1e3)} kbit/s"
