"""Clones and branches on a pandofs volume. Each function runs the `pandofs` command, or the one that PANDOFS names."""

from ._command import Error
from ._trees import Change, Conflict, branch, clone, diff, merge, remove, reset, run

__all__ = ["Change", "Conflict", "Error", "branch", "clone", "diff", "merge", "remove", "reset", "run"]
