"""A version that comes from git, and hosts that have different commits."""

import shutil
import sys
import tarfile
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import synclab
from synclab import _source
from synclab.groups.elastic.admission import refuse_if_different
from synclab.groups.preflight import of_algorithm
from synclab.lab.cluster import rendezvous
from synclab.lab.cluster.description import Cluster
from synclab.lab.errors import UsageError
from tests.lab.test_real_clusters import place
from tests.ports import free_port
from tests.support import ROOT, on_ranks
from tests.test_installed import run

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]


def commit(clone, source, note=""):
    """Returns the new commit's name."""
    (clone / "src/synclab").mkdir(parents=True, exist_ok=True)
    (clone / "src/synclab/__init__.py").write_text(source)
    (clone / "NOTES").write_text(note)
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "A change"]):
        run(*GIT, *words, cwd=clone)
    return run(*GIT, "rev-parse", "--short=7", "HEAD", cwd=clone).strip()


def meet(context, clones, commits, port):
    """Each rank takes its clone for the installed synclab."""
    rank = context.worker.rank
    _source._PACKAGE = clones[rank] / "src/synclab"
    _source.identity.cache_clear()
    place(rank, port)
    net = torch.nn.Linear(1, 1)
    algorithm = synclab.algorithms.GradientSync()
    facts = [None, None]
    dist.all_gather_object(facts, of_algorithm(algorithm))
    checks = [
        lambda: synclab.attach(net, torch.optim.SGD(net.parameters()), algorithm).finish(),
        lambda: refuse_if_different(*facts),
        lambda: rendezvous.agree_on_runs([Cluster(nodes=2)], []),
    ]
    with rendezvous.hosting():
        for check in checks:
            if commits is None:
                check()
            else:
                with pytest.raises((ValueError, UsageError), match=".*".join([*commits, "Install the same"])):
                    check()
        dist.barrier()


@pytest.mark.parametrize("has_other_source", [True, False])
def test_hosts_with_different_commits_are_named_unless_their_source_is_the_same(workdir, has_other_source):
    clones = [workdir / "first", workdir / "second"]
    commits = [commit(clones[0], "old"), commit(clones[1], "new" if has_other_source else "old", "a note")]
    on_ranks(2, meet, clones, commits if has_other_source else None, free_port())


@pytest.mark.slow
def test_a_clone_and_its_archive_have_the_version_of_their_commit(workdir):
    def version_in(folder):
        return run(sys.executable, "-m", "hatchling", "version", cwd=folder).strip()

    clone = workdir / "clone"
    clone.mkdir()
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitattributes", ".git_archival.txt"):
        shutil.copy(ROOT / name, clone)
    assert f"+g{commit(clone, 'released')}" in version_in(clone)
    run(*GIT, "tag", "v3.4.0", cwd=clone)
    assert version_in(clone) == "3.4.0"
    latest = commit(clone, "changed")
    run(*GIT, "archive", "-o", workdir / "archive.tar", "HEAD", cwd=clone)
    with tarfile.open("archive.tar") as archive:
        archive.extractall("unpacked")
    for folder in (clone, Path("unpacked")):
        assert version_in(folder).startswith(f"3.4.1.dev1+g{latest}")
