"""The `localopt` command line, which parses arguments, calls the other packages, and prints the results.

Each command imports what it needs only when it runs, so that `--help` is quick.
"""

from localopt.cli.group import main

__all__ = ["main"]
