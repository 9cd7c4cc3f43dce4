"""The one error that is shown without a traceback."""


class UsageError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def describe(error: BaseException) -> str:
    """One line about an error, for a table."""
    lines = str(error).strip().splitlines() or [""]
    return lines[0] if isinstance(error, UsageError) else f"{type(error).__name__}: {lines[0]}"
