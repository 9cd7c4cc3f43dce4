"""Which work reached the final model, on diaries whose answer is known."""

import pytest
import torch

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.faults import Fault
from synclab.lab.runs.diary import Diary, Entry, read_diaries
from synclab.lab.runs.goodput import goodput_of, rounds_of
from synclab.lab.runs.restored_traces import restore_traces
from synclab.lab.runs.timeline import Timeline
from synclab.lab.runs.trace import Trace

WORKERS = Cluster(nodes=3).workers


def diary(rank, first, steps, *, final=False):
    """It holds the model ``first`` a second before it steps. A step is a time and the model after it."""
    entries = [Entry(min(steps) - 1, first), *(Entry(time, model, 10) for time, model in steps.items())]
    return rank, [*entries, *[Entry(max(steps), steps[max(steps)], final=True)] * final]


def measured(diaries, *faults):
    carried_out = [Fault.model_construct(kind="kill", node=2, start=start, end=end) for start, end in faults]
    return goodput_of(rounds_of(diaries, WORKERS), WORKERS, carried_out, 0.0)


def test_a_failed_step_and_a_joiners_first_count_for_nothing():
    before, after = {1: 1, 2: 2, 3: 3}, {7: 6, 8: 7, 9: 8}
    survivors = [diary(rank, 0, before | {4: 3, 5: 4, 6: 5} | after, final=True) for rank in (0, 1)]
    found = measured([*survivors, diary(2, 0, before), diary(2, 0, after, final=True)], (3.5, 6.5))
    assert found.samples == 5 * 30 + 3 * 20 and found.calm_rate == 30
    # From the first step's end there are 8 s, less a third of the 3 s away. 180 samples are 6 s of work.
    assert (found.share, found.seconds_lost) == pytest.approx((6 / 7, 1))
    (fault,) = found.faults
    assert (fault.next_step, fault.longest_pause, fault.rejoined) == (1.5, 2, 1.5)
    assert found.members == [(1, 3), (5, 2), (8, 3)]


def test_what_a_restart_rolls_back_is_lost():
    lost = [diary(rank, 0, {1: 1, 2: 2, 3: 3, 4: 4}) for rank in range(3)]
    again = [diary(rank, 2, {9: 13, 10: 14}, final=True) for rank in (0, 1)]
    found = measured(lost + again, (4.5, None))
    assert found.samples == 2 * 30 + 2 * 20
    assert (found.faults[0].next_step, found.faults[0].longest_pause) == (4.5, 7)


def test_local_steps_count_only_if_their_round_does():
    def rounds(rank, ends):
        """Of two steps. After the first, a rank has a model of its own."""
        return {at: model for end in ends for at, model in ((end - 1, 100 * end + rank), (end, ends[end]))}

    # The round that ends at 6 is dropped, and node 2 dies in the middle of it.
    survivors = [diary(rank, 0, rounds(rank, {2: 1, 4: 2, 6: 2, 8: 3}), final=True) for rank in (0, 1)]
    found = measured([*survivors, diary(2, 0, rounds(2, {2: 1, 4: 2}) | {5: 77})], (5.5, None))
    assert found.samples == 2 * 60 + 40 and found.faults[0].next_step == 1.5


def test_replicas_that_end_apart_are_no_result():
    with pytest.raises(ValueError, match="different models"):
        measured([diary(rank, 0, {1: 1, 2: 2 + rank}, final=True) for rank in range(3)])


def test_restored_traces_count_a_pause_and_the_time_away_as_waiting():
    # Each step computes for 0.75 s and transfers for 0.25 s. Rank 2 misses the third, which waits 4 s for it.
    ends = {1: 1.0, 2: 2.0, 3: 7.0, 4: 8.0, 5: 9.0}

    def entry(step, **facts):
        return Entry(ends.get(step, 0.0), model=step, step=step, agreed=True, port_bytes=100 * step, **facts)

    def life(rank, first, last):
        steps = [entry(step, samples=10, busy=0.75) for step in range(first + 1, last + 1)]
        return rank, [entry(first), *steps, *([entry(last, final=True)] if last == 5 else [])]

    diaries = [life(0, 0, 5), life(1, 0, 5), life(2, 0, 2), life(2, 3, 5)]
    traces = restore_traces(Trace(), diaries, rounds_of(diaries, WORKERS), WORKERS, zero=0.0)
    timeline = Timeline(traces, has_faults=True)
    assert (timeline.seconds(3), timeline.samples(3), timeline.bytes_sent(4)) == (7.0, 80, 1200)
    times = [(worker.compute, worker.transfer, worker.waiting) for worker in timeline.worker_times(5)]
    assert times == [(3.75, 1.25, 4.0), (3.75, 1.25, 4.0), (3.0, 1.0, 5.0)]


def test_a_diary_tells_models_apart_and_survives_a_kill_in_mid_line(tmp_path):
    weights = torch.zeros(300, 300)
    own = Diary(tmp_path, 12, [weights])
    noted = [own.note(), own.note(8)]
    weights[:, 5] += 1e-9
    noted.append(own.note(8))
    assert noted[0].model == noted[1].model != noted[2].model
    with next(tmp_path.glob("diary-*")).open("a") as file:
        file.write('{"time": 1')
    assert read_diaries(tmp_path) == [(12, noted)]
