"""Combines the ranks' reports into the job's status, and predicts how DDP and one node would do."""

import math
import statistics
from dataclasses import replace

import numpy as np

from synclab.codecs import Layout
from synclab.core.spec import Spec
from synclab.groups.sites import Links, Speed
from synclab.live.meter import Report
from synclab.live.situation import Situation
from synclab.live.status import Host, Status
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting

# The planner counts in samples. Only ratios matter here, so any number can stand for an equal batch.
_BATCH_SIZE = 64
_LONGEST_NAME = 64


class Summary:
    """Computes each status on the leader, and adds up the time that has been saved so far.

    Other ranks keep ``latest`` up to date too, so that a new leader goes on from it.
    """

    def __init__(self, start: Status, layout: Layout, value_bytes: int) -> None:
        self.latest = start
        self._layout = layout
        self._value_bytes = value_bytes

    def update(
        self,
        situation: Situation,
        reports: dict[int, Report],
        silences: dict[int, float],
        step: int,
        seconds_since_step: float,
    ) -> Status:
        """Compute the next status. ``reports`` are by rank, and ``silences`` the ages of overdue ones."""
        before = self.latest
        is_one_node = len({report.node for report in reports.values()}) == 1
        members: dict[int, list[int]] = {}
        for rank, report in sorted(reports.items()):
            members.setdefault(rank if is_one_node else report.node, []).append(rank)
        is_timed = all(rank in reports and reports[rank].step_seconds for rank in situation.ranks)
        equal_work = 1.0 if situation.spec.unequal_steps else _mean_work(reports)
        equal_batch_seconds = _equal_batch_seconds(reports, equal_work) if is_timed else {}
        links = None if is_one_node else situation.links
        status = replace(
            before,
            method=situation.method,
            step=step,
            seconds_since_step=seconds_since_step,
            step_seconds=None,
            speedup_over_ddp=None,
            speedup_over_one_node=None,
            loss_bound=situation.loss_bound,
            is_one_node=is_one_node,
            rate_between_sites=float(links.between.bytes_per_second) if links and links.are_unequal else None,
            hosts=tuple(
                _host(number, ranks, reports, equal_batch_seconds, silences, links, is_one_node)
                for number, ranks in sorted(members.items())
            ),
        )
        if equal_batch_seconds:
            step_seconds = statistics.median(report.step_seconds or 0.0 for report in reports.values())
            samples = _BATCH_SIZE * len(reports) * _mean_work(reports) / equal_work
            over_ddp, over_one_node = self._speedups(
                situation, reports, equal_batch_seconds, samples / step_seconds
            )
            seconds = max(step - before.step, 0) * step_seconds
            status = replace(
                status,
                step_seconds=step_seconds,
                speedup_over_ddp=over_ddp,
                speedup_over_one_node=over_one_node,
                saved_over_ddp=_saved(before.saved_over_ddp, over_ddp, seconds),
                saved_over_one_node=_saved(before.saved_over_one_node, over_one_node, seconds),
            )
        self.latest = status
        return status

    def _speedups(
        self,
        situation: Situation,
        reports: dict[int, Report],
        equal_batch_seconds: dict[int, float],
        throughput: float,
    ) -> tuple[float | None, float | None]:
        """The measured ``throughput`` over DDP's and over the fastest node's, each None if unknown."""
        ranks = sorted(equal_batch_seconds, key=lambda rank: reports[rank].node)
        nodes = [reports[rank].node for rank in ranks]
        # A ring is as slow as its slowest link.
        slowest = Speed(math.inf, 0.0) if situation.links is None else situation.links.between
        setting = Setting(
            self._layout,
            _BATCH_SIZE,
            slopes=np.array([equal_batch_seconds[rank] / _BATCH_SIZE for rank in ranks]),
            overheads=np.zeros(len(ranks)),
            devices=tuple(nodes.count(node) for node in dict.fromkeys(nodes)),
            bytes_per_second=slowest.bytes_per_second,
            hop_seconds=slowest.hop_seconds,
            value_bytes=self._value_bytes,
            # The measured steps include the host's own work already.
            host_speed=math.inf,
        )
        has_nodes = len({report.node for report in reports.values()}) > 1
        over_ddp = None
        if situation.is_ddp:
            over_ddp = 1.0
        elif situation.links is not None or not has_nodes:
            over_ddp = throughput / predict(Spec(), setting).throughput
        over_one_node = None
        if has_nodes and not situation.own_data:
            over_one_node = throughput / predict(Spec(scope="node"), setting).throughput
        return over_ddp, over_one_node


def _mean_work(reports: dict[int, Report]) -> float:
    return statistics.fmean(report.work or 0.0 for report in reports.values())


def _equal_batch_seconds(reports: dict[int, Report], equal_work: float) -> dict[int, float]:
    """What a step on an equal batch would take on each rank that trains, with no waiting."""
    return {
        rank: report.busy_seconds * (report.fixed_share + (1 - report.fixed_share) * equal_work / report.work)
        for rank, report in reports.items()
        if report.work and report.busy_seconds
    }


def _host(
    number: int,
    ranks: list[int],
    reports: dict[int, Report],
    equal_batch_seconds: dict[int, float],
    silences: dict[int, float],
    links: Links | None,
    is_one_node: bool,
) -> Host:
    """The figures of one host, from the reports of its ``ranks``."""
    first = reports[ranks[0]]
    seconds = [equal_batch_seconds[rank] for rank in ranks if rank in equal_batch_seconds]
    work = sum(reports[rank].work or 0.0 for rank in ranks)
    link = None if links is None else links.speed_of(ranks[0])
    return Host(
        first.host[:_LONGEST_NAME],
        number,
        len(ranks),
        speed=min(equal_batch_seconds.values()) / max(seconds) if seconds else None,
        share=work / len(reports) / _mean_work(reports) if equal_batch_seconds else None,
        rate=None if link is None else float(link.bytes_per_second),
        latency=None if link is None else float(link.hop_seconds),
        traffic=None if is_one_node else first.traffic,
        silent_seconds=max((silences[rank] for rank in ranks if rank in silences), default=None),
        site=min(links.site_of(ranks[0]).ranks) if links and links.are_unequal else None,
    )


def _saved(before: float | None, speedup: float | None, seconds: float) -> float | None:
    """The total time saved, after training for ``seconds`` more at ``speedup``."""
    return before if speedup is None else (before or 0.0) + (speedup - 1) * seconds
