"""What the recordings always obeyed, though the farm may not enforce it. Tasks obey it too."""

from __future__ import annotations

from collections.abc import Iterable

from toolfarm.common.values import key_text
from toolfarm.environments.model.model import Answer
from toolfarm.environments.store.state import Change
from toolfarm.synth.tasks.profile.profile import Profile
from toolfarm.synth.tasks.profile.records import Records, stored
from toolfarm.synth.tasks.rejection import Stuck


def subjects_of(records: Records, subject: str, changes: Iterable[Change]) -> set[str]:
    """The keys of the records of `subject` that these changes are to, or that the changed records belong to."""
    keys = set()
    for change in changes:
        row = change.before or change.after or {}
        owners = [path for path, table in records.specs[change.table].references.items() if table == subject]
        if change.table == subject:
            keys.add(change.key)
        elif owners and type(row.get(owners[0])) in (str, int):
            keys.add(key_text(row[owners[0]]))
    return keys


def require_customary(records: Records, profile: Profile, answers: Iterable[Answer]) -> None:
    """Raise Stuck if the writes serve two subjects, or one starts from a status in which it never succeeded."""
    changes: list[Change] = []
    for answer in answers:
        changes += answer.changes
        write = profile.writes.get(answer.operation)
        for change in answer.changes if write else ():
            if write and change.table == stored(write.table or "") and change.before is not None:
                for path, statuses in write.when.items():
                    if path in change.before and change.before[path] not in statuses:
                        detail = f"{answer.operation} on {change.table} {change.key}, whose {path} is"
                        raise Stuck("a write was never seen in that state", f"{detail} {change.before[path]!r}")
    if profile.subject and len(served := subjects_of(records, profile.subject, changes)) > 1:
        raise Stuck("it serves more than one subject, as no recording does", ", ".join(sorted(served)))
