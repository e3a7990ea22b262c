"""Operators for keys that are paths. The top may be spelled "", "." or "/"."""

from __future__ import annotations


def _prefix(folder: str) -> str:
    return "" if folder in ("", ".") else folder.rstrip("/") + "/"


def joined(folder: str, name: str) -> str:
    return _prefix(folder) + name


def parent(path: str) -> str:
    folder, slash, _ = path.rstrip("/").rpartition("/")
    return folder or slash


def below(path: str, folder: str) -> bool:
    return path.startswith(_prefix(folder)) and path not in (folder, _prefix(folder))


def relative(path: str, folder: str) -> str:
    if not below(path, folder):
        raise ValueError("not below the folder")
    return path[len(_prefix(folder)) :]


def child_of(path: str, folder: str) -> bool:
    return below(path, folder) and "/" not in relative(path, folder).rstrip("/")


def ancestors(path: str) -> list[str]:
    """The folders above a path, from the top down."""
    names = path.rstrip("/").split("/")
    return ["/".join(names[:count]) for count in range(1, len(names)) if names[count - 1]]
