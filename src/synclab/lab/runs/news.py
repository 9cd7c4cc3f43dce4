"""What an elastic strategy logs of nodes that leave and join, from all ranks in one file."""

import logging
import time
from pathlib import Path

_FILE_NAME = "news.log"
# Ranks that log the same words within this time report the same event.
_ECHO_SECONDS = 2.0


def record_news(folder: Path, rank: int) -> None:
    """Send this process's ``synclab`` log to the shared file, and to the run's own log."""
    logger = logging.getLogger("synclab")
    logger.addHandler(_NewsFile(folder / _FILE_NAME, rank))
    logger.addHandler(logging.StreamHandler())


def read_news(folder: Path, zero: float) -> list[str]:
    """One line for each event, with its seconds since ``zero``."""
    news = []
    logged_at: dict[str, float] = {}
    for line in (folder / _FILE_NAME).read_text(encoding="utf-8").splitlines():
        moment, rank, text = line.split(" ", 2)
        if text not in logged_at or float(moment) > logged_at[text] + _ECHO_SECONDS:
            logged_at[text] = float(moment)
            news.append(f"{logged_at[text] - zero:.1f} s, on rank {rank}: {text}")
    return news


class _NewsFile(logging.FileHandler):
    """Writes each message as one line of the monotonic time, the rank and the text."""

    def __init__(self, path: Path, rank: int) -> None:
        super().__init__(path, encoding="utf-8")
        self._rank = rank

    def format(self, record: logging.LogRecord) -> str:
        text = " ".join(record.getMessage().removeprefix("synclab: ").split())
        return f"{time.monotonic()} {self._rank} {text}"
