"""The subcommands of ``synclab``, one in each module. Its ``add_to`` adds the subcommand to the parser.

All modules are imported at every start, so each imports what is slow only inside its functions.
"""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
