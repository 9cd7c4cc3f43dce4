"""The five papers' claims, judged by a study's runs.

Each paper has a module of its name, whose ``claims(races)`` yields the claims that those races can test.
"""

from importlib import import_module

from synclab.lab.config.study_file import PAPERS
from synclab.lab.papers import model_averaging
from synclab.lab.papers.claims import Claim
from synclab.lab.report.gallery import Exhibit
from synclab.lab.report.races import Race


def claims(races: list[Race]) -> list[Claim]:
    """Every claim that these races can test, paper by paper."""
    found: list[Claim] = []
    for paper in PAPERS:
        if own := races_for(paper, races):
            found += import_module(f"{__name__}.{paper}").claims(own)
    return found


def exhibits(races: list[Race]) -> list[Exhibit]:
    """The plots that belong to a paper's claims."""
    return model_averaging.exhibits(races_for("model_averaging", races))


def races_for(paper: str, races: list[Race]) -> list[Race]:
    """The races that their study marks with ``paper:`` and this name."""
    return [race for race in races if race.example.run.paper == paper]


def brief_rows(judged: list[Claim]) -> list[list[str]]:
    """A header and a row for each claim, for the terminal."""
    rows = [[claim.paper.name, claim.says, claim.ours, claim.judgement] for claim in judged]
    return [["paper", "claim", "ours", "verdict"], *rows]
