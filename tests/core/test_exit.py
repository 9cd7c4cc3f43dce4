"""A process ends cleanly, though one of synclab's threads was still inside PyTorch when it was closed."""

import subprocess
import sys

import pytest

# The call outlasts close(), and would return while the interpreter is being taken down.
SCRIPT = """
import datetime, functools, time
import torch.distributed as dist
from synclab import _background

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(1)

_background._SECONDS_AT_CLOSE = 0
_background._SECONDS_AT_EXIT = 100
last = SlowToGo()
thread = _background.Background("test")
thread.submit(functools.partial(dist.HashStore().wait, ["never"], datetime.timedelta(seconds=1)))
time.sleep(0.3)
thread.close()
"""


@pytest.mark.slow
def test_a_thread_that_outlasts_its_close_does_not_abort_the_process():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
