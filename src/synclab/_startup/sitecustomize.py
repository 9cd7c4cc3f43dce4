"""Python runs this when it starts under ``synclab wrap``, which puts this folder on ``PYTHONPATH``."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec


def _start() -> None:
    """Run the installation's own ``sitecustomize``, if it has one, and then enable synclab."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    # The installation may have a file of this name too, which this one has hidden.
    own = sys.modules.pop(__name__)
    if find_spec(__name__) is None:
        sys.modules[__name__] = own
    else:
        import_module(__name__)
    if find_spec("synclab") is not None:
        import_module("synclab.integrations.enabling").enable_from_environment()
    elif find_spec("torch") is not None:
        sys.stderr.write(f"synclab: {sys.executable} runs without it. Install synclab for that Python too.\n")


_start()
