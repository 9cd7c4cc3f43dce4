"""A study's study.json: the role of each run, such as its swept values and whether it is a tuning trial.

``synclab report FOLDER`` reads it. A run's own folder cannot say this, since studies may share a run.
"""

import json
from dataclasses import asdict
from pathlib import Path

from synclab.lab.config.sweep import Run, with_differences_as_swept
from synclab.lab.config.trials import Trial
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.runs.folder import RunFolder

FORMAT = 1
_FILE = "study.json"


def write_roster(root: Path, runs: dict[str, Run]) -> None:
    roles = {}
    for name, run in runs.items():
        trial = None if run.trial is None else asdict(run.trial)
        roles[name] = {"swept": run.swept, "paper": run.paper, "trial": trial}
    write_text(root / _FILE, json.dumps({"format": FORMAT, "runs": roles}, default=str))


def runs_in(root: Path) -> dict[str, Run]:
    """The ended runs of the study that last started in ``root``.

    Without a study.json these are all ended runs there, and the settings in which they differ count as swept.
    """
    ended = {path.parent.name: RunFolder(path.parent) for path in sorted(root.glob("runs/*/result.json"))}
    if not (root / _FILE).exists():
        specs = [folder.read_spec() for folder in ended.values()]
        runs = with_differences_as_swept([Run(spec, {}) for spec in specs], [spec.settings for spec in specs])
        return dict(zip(ended, runs, strict=True))
    try:
        stored = json.loads((root / _FILE).read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            raise UsageError(f"{root / _FILE} has format {stored['format']}. Upgrade synclab.")
        return {
            name: Run(
                ended[name].read_spec(),
                role["swept"],
                role["paper"],
                Trial(**role["trial"]) if role["trial"] else None,
            )
            for name, role in stored["runs"].items()
            if name in ended
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{root / _FILE} is damaged. Delete it, or run the study again.") from None
