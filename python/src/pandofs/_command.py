"""Running the command."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence

PathLike = str | os.PathLike[str]
Option = bool | int | PathLike | Sequence[str] | None


class Error(Exception):
    """The command failed. The message is its own."""


def arguments(command: str, options: Mapping[str, Option], *paths: PathLike) -> list[str]:
    """No value and no path can be taken for an option."""
    words = [os.environ.get("PANDOFS", "pandofs"), command]
    for name, value in options.items():
        if value is True:
            words.append(f"--{name}")
        elif isinstance(value, int | str | os.PathLike) and value is not False:
            words.append(f"--{name}={value if isinstance(value, int) else os.fspath(value)}")
        elif value:
            words += [f"--{name}={each}" for each in value]
    texts = [os.fspath(path) for path in paths]
    return words + [f"./{text}" if text.startswith("-") else text for text in texts]


def call(words: Sequence[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    except FileNotFoundError as error:
        raise Error(f"{words[0]} is not installed; put it on PATH, or name it in PANDOFS") from error


def output(words: Sequence[str], statuses: Sequence[int] = (0,)) -> str:
    done = call(words)
    if done.returncode not in statuses:
        raise Error(done.stderr.strip())
    return done.stdout


def unescape(path: str) -> str:
    r"""The command writes a backslash, and each byte that is not UTF-8, as \xNN."""
    return os.fsdecode(re.sub(rb"\\x([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)]), path.encode()))
