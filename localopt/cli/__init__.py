"""The command line: it parses, calls and prints. A command imports what it needs, so `--help` is quick."""

from localopt.cli.group import main

__all__ = ["main"]
