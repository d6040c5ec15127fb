"""The commands on trees. A size is a number of bytes, or text such as "10G"."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ._command import Error, PathLike, arguments, call, output, unescape


@dataclass(frozen=True)
class Change:
    """A path that differs, from the root of the trees."""

    change: Literal["added", "removed", "changed"]
    path: Path
    kind: str


class Conflict(Error):
    """Both sides have changed some paths, and nothing was merged."""

    def __init__(self, message: str, paths: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


def clone(source: PathLike, destination: PathLike, *, read_only: bool = False, replace: bool = False) -> Path:
    """Clones a file or directory, and returns the clone."""
    output(arguments("clone", {"read-only": read_only, "replace": replace}, source, destination))
    return Path(destination)


def branch(
    source: PathLike,
    destination: PathLike,
    *,
    limit: int | str | None = None,
    expire: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> Path:
    """Makes a clone that remembers where it started, and returns it."""
    if any("=" in key for key in labels or {}):
        raise ValueError("the key of a label cannot hold '='")
    pairs = [f"{key}={value}" for key, value in (labels or {}).items()]
    output(arguments("branch", {"limit": limit, "expire": expire, "label": pairs}, source, destination))
    return Path(destination)


def diff(tree: PathLike, newer: PathLike | None = None, *, contents: bool = False) -> list[Change]:
    """What a branch has changed, or how two trees differ. With `contents`, times do not count."""
    trees = [tree] if newer is None else [tree, newer]
    report = json.loads(output(arguments("diff", {"json": True, "contents": contents}, *trees), statuses=(0, 1)))
    return [Change(each["change"], Path(unescape(each["path"])), each["kind"]) for each in report["changes"]]


def reset(tree: PathLike, *, to: PathLike | None = None) -> None:
    """Puts a branch back to its start, or any directory to the state of another."""
    output(arguments("reset", {"to": to}, tree))


def merge(
    branch: PathLike,
    *,
    into: PathLike | None = None,
    exclude: Sequence[str] = (),
    only_if_unchanged: bool = False,
    force: bool = False,
) -> None:
    """Applies a branch's changes to its source, or raises `Conflict`."""
    words = arguments(
        "merge",
        {"into": into, "exclude": exclude, "only-if-unchanged": only_if_unchanged, "force": force, "json": True},
        branch,
    )
    done = call(words)
    if done.returncode != 0:
        paths = [Path(unescape(path)) for path in json.loads(done.stdout or "{}").get("conflicts", [])]
        raise Conflict(done.stderr.strip(), paths) if paths else Error(done.stderr.strip())


def remove(tree: PathLike, *others: PathLike, force: bool = False) -> None:
    """Removes whole trees. With `force`, missing ones are passed over and jobs in them are killed."""
    output(arguments("rm", {"force": force}, tree, *others))


def run(
    command: PathLike | Sequence[PathLike],
    base: PathLike,
    *others: PathLike,
    keep: PathLike | None = None,
    merge: bool = False,
    limit: int | str | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    """Runs a command with a private copy of each base at that base's path. `options` go to `subprocess.run`."""
    words = arguments("run", {"keep": keep, "merge": merge, "limit": limit}, base, *others)
    job = [command] if isinstance(command, str | os.PathLike) else command
    return subprocess.run([*words, "--", *job], **options)
