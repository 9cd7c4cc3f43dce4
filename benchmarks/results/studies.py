"""The published studies, in the order of their training, and the blocks of the pages that each fills."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.results import paper_blocks, tables
from benchmarks.results.pages import Blocks
from synclab.lab.report.races import Race

Complete = dict[str | None, list[Race]]
"""The races of each paper whose records are complete. A study without papers has its races under None."""


@dataclass(frozen=True)
class Publication:
    """A study of conf/study whose figures stand in docs/."""

    name: str
    seconds_per_run: float
    """A guess for two cores, until records say better."""
    blocks: Callable[[Complete], Blocks]
    overrides: tuple[str, ...] = ()
    is_main: bool = False
    """Whether it stands on docs/results.md, and so is trained before the others."""


def with_one_block(
    name: str,
    seconds_per_run: float,
    content: Callable[[list[Race]], list] = tables.to_quality,
    overrides: tuple[str, ...] = (),
    is_main: bool = False,
) -> Publication:
    """A study that fills the block of its own name."""

    def blocks(complete: Complete) -> Blocks:
        return {name: content(complete[None]) if complete else None}

    return Publication(name, seconds_per_run, blocks, overrides, is_main)


PUBLISHED = [
    Publication("papers", 60, paper_blocks.blocks, is_main=True),
    with_one_block("headline", 35, tables.headline, is_main=True),
    with_one_block("places", 120),
    with_one_block("own_data", 100, tables.own_data),
    with_one_block("optimizers", 80, tables.to_quality_with_bounds),
    with_one_block("other_models", 30, overrides=("algorithm=auto,single,ddp",)),
    with_one_block("frontier", 80, tables.to_quality_with_bounds),
    with_one_block("peers", 80),
    with_one_block("shakespeare", 800),
]
