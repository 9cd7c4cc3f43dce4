"""The contract suite's command line, as in ``python -m synclab.testing boa my_package.codecs:Sign``."""

import argparse
import pkgutil
import sys

from synclab.testing import check


def main() -> int:
    parser = argparse.ArgumentParser("python -m synclab.testing", description="Run the contract suite.")
    parser.add_argument("parts", nargs="+", help="a strategy, codec or route: its name, or MODULE:NAME")
    parser.add_argument("--exact", action="store_true", help="the updates must be those of one process")
    parser.add_argument("--repeatable", action="store_true", help="a resumed run must equal an unbroken one")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases whose names contain this")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one case")
    options = vars(parser.parse_args())
    failures = 0
    for name in options.pop("parts"):
        print(name, flush=True)
        try:
            part: object = pkgutil.resolve_name(name) if ":" in name else name
            report = check(part, **options, on_outcome=lambda outcome: print(f"  {outcome}", flush=True))
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            parser.exit(2, f"{name}: {error}\n")
        print(report.summary)
        failures += len(report.failed)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
