"""``synclab train``: trains one run or a sweep, with Hydra's launchers and sweepers. See ``hydra_app``."""

import argparse
import re
from importlib.util import find_spec

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError

_SHOWN = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
_PLUGINS = {"joblib": "joblib_launcher", "submitit": "submitit_launcher", "optuna": "optuna_sweeper"}


def add_to(commands: Commands) -> None:
    train = commands.add_parser("train", help="train and evaluate one run, or a sweep, through Hydra")
    train.add_argument("words", nargs="*", metavar="key=value", help="such as task=digits algorithm=ddp")
    train.add_argument("-m", "--multirun", action="store_true", help="sweep values such as seed=0,1,2")
    instead = train.add_mutually_exclusive_group()
    instead.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="show the config instead")
    instead.add_argument(
        "-i", "--info", choices=_SHOWN, nargs="?", const="all", help="show Hydra's view instead"
    )
    instead.add_argument("-sc", "--shell-completion", action="store_true", help="with install=bash, for eval")
    train.add_argument("--resolve", action="store_true", help="with --cfg: fill in interpolations")
    train.add_argument("-p", "--package", help="with --cfg: only this part, such as hydra.launcher")
    train.set_defaults(command=_train, commands=commands.choices)


def _train(arguments: argparse.Namespace, words: list[str]) -> int:
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.hydra_app import app, completion, source
    from synclab.lab.hydra_app.words import for_hydra
    from synclab.lab.isolation import Crash

    _require_plugins(words)
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise UsageError("--resolve and --package go with --cfg.")
    try:
        if not (arguments.cfg or arguments.info or arguments.shell_completion):
            return app.train(words, multirun=arguments.multirun)
        catalogue = Catalogue()
        source.register(catalogue)
        if arguments.shell_completion:
            completion.complete(words, sorted(arguments.commands))
        else:
            shown = {"--cfg": arguments.cfg, "--info": arguments.info, "--package": arguments.package}
            flags = [f"{flag}={value}" for flag, value in shown.items() if value]
            if arguments.resolve:
                flags.append("--resolve")
            source.run_hydra([*for_hydra(catalogue, words, to_show=True), *flags])
    except (Crash, HydraException, OmegaConfBaseException) as error:
        said = f"{str(error).partition('Config search path:')[0]} {error.__cause__ or ''}"
        raise UsageError(" ".join(said.split())) from None
    return 0


def _require_plugins(words: list[str]) -> None:
    """Raise a UsageError if a word names a launcher or sweeper that is not installed."""
    for word in words:
        found = re.match(rf"hydra/(?:launcher|sweeper)=({'|'.join(_PLUGINS)})", word)
        if found and not (
            find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{_PLUGINS[found[1]]}")
        ):
            raise UsageError(f"{word} needs the sweeps extra. In synclab's folder: pip install '.[sweeps]'")
