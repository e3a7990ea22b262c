"""Every episode that one worker holds, and all that can be done to them.

It is synchronous and belongs to one thread, so each operation is atomic, and an episode's calls take turns.
"""

from __future__ import annotations

import heapq
import logging
import time
from collections.abc import Callable, Iterator, Sequence

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.tasks.attempt import Attempt
from toolfarm.environments.tasks.suite import find_task
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import FarmError, NotFoundError, ToolfarmError
from toolfarm.server import addresses
from toolfarm.server.episodes.journal import Journal
from toolfarm.server.episodes.misses import Misses
from toolfarm.server.episodes.session import TURN, Origin, Session, check_arguments
from toolfarm.server.episodes.statedir import JournalFile, StateDir, digest
from toolfarm.server.episodes.watchdog import Overrun, Watchdog
from toolfarm.server.logs import log, logger
from toolfarm.server.metrics import Metrics
from toolfarm.server.refusals import RefusalError, http_status
from toolfarm.server.settings import Settings, is_loopback


class Registry:
    def __init__(
        self,
        farm: Farm,
        tasks: Sequence[Task],
        settings: Settings,
        *,
        worker: int = 0,
        workers: int = 1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.farm = farm
        self.tasks = {task.id: task for task in tasks}
        self.settings = settings
        self.metrics = Metrics()
        self.misses = Misses()
        self._limits = settings.limits
        self._worker = worker
        self._clock = clock
        self._started = clock()
        self._by_id: dict[str, Session] = {}
        self._by_path: dict[str, Session] = {}
        self._task_digests: dict[str, str] = {}
        names = [None, *farm.environments] if settings.standing else []
        self._standing = {addresses.standing_id(name): name for name in names}
        self._standing_ids = {self.standing_path(name): id for id, name in self._standing.items()}
        # Episodes of an earlier run stay on disk until they are asked for, so that a restart is quick.
        self._dormant: dict[str, JournalFile] = {}
        self._dormant_ids: dict[str, str] = {}
        self._folder = StateDir(settings.state_dir, farm.fingerprint, worker) if settings.state_dir else None
        standing = {digest(id): id for id in self._standing}
        for journal in self._folder.journals() if self._folder else ():
            id = standing.get(journal.key_digest, "") if addresses.is_standing(journal.stem) else journal.stem
            if addresses.owner_of(f"/episodes/{id}", workers) == worker:
                self._dormant[id], self._dormant_ids[journal.key_digest] = journal, id
        self._watchdog = Watchdog(self._limits.max_call_seconds)

    def __len__(self) -> int:
        return len(self._by_id) + len(self._dormant)

    def close(self) -> None:
        self._watchdog.close()
        if self._folder:
            self._folder.close()

    def standing_path(self, environment: str | None) -> str:
        return addresses.standing_path(environment, None if is_loopback(self.settings.host) else self.settings.token)

    def mcp_path(self, session: Session) -> str:
        return session.origin["path"] or self.standing_path(self._standing[session.id])

    def get(self, id: str) -> Session:
        session = self._by_id.get(id) or self._wake(id)
        session.used = self._clock()
        return session

    def awake_at(self, path: str) -> Session | None:
        if session := self._by_path.get(path):
            session.used = self._clock()
        return session

    def at(self, path: str) -> Session:
        """The episode whose MCP endpoint this is, restored or begun if need be."""
        if session := self.awake_at(path):
            return session
        if path.endswith("/"):
            return self.at(path.rstrip("/"))
        if id := self._standing_ids.get(path) or self._dormant_ids.get(digest(path)):
            return self.get(id)
        if path.startswith("/e/"):
            raise self._gone("There is no episode at this URL")
        raise NotFoundError("No environment is served at this URL.", "GET /environments gives their URLs.")

    def recent(self, limit: int) -> list[Session]:
        found = heapq.nlargest(limit, self._by_id.values(), key=lambda session: session.used)
        for id in list(self._dormant)[: limit - len(found)]:
            try:
                found.append(self._wake(id))
            except ToolfarmError as error:
                self.note_refusal(error)
        return found

    def idle_seconds(self, session: Session) -> float:
        return self._clock() - session.used

    def create(
        self,
        environments: Sequence[str] | None = None,
        task: str | None = None,
        seed: int | None = None,
        faults: Json = None,
    ) -> Session:
        if task is not None:
            if not self.tasks:
                raise NotFoundError(f"There is no task {task!r}.", "Start the server with --suite.")
            chosen = self.tasks.get(task) or find_task(self.tasks.values(), task)
            if environments is not None or seed not in (None, chosen.seed):
                raise RefusalError(
                    422,
                    f"The task brings its own environments and its own seed, {chosen.seed}.",
                    "Leave out `environments` and `seed`.",
                )
        origin = self._origin(addresses.new_id(self._worker), addresses.new_path(self._worker), environments, task)
        origin["seed"], origin["faults"] = seed or 0, faults
        self._require_room()
        return self._admit(origin, self._start(origin), "created")

    def fork(self, parent: Session) -> Session:
        self._require_room()
        origin = parent.origin.copy()
        origin["id"], origin["path"] = addresses.new_id(self._worker), addresses.new_path(self._worker)
        return self._admit(origin, parent.play.fork(), "forked", parent.journal)

    def reset(self, session: Session) -> None:
        session.reset()
        self._note(session.id, "reset")

    def delete(self, id: str, event: str = "deleted") -> None:
        if session := self._by_id.get(id):
            session.journal.delete()
            del self._by_id[id], self._by_path[self.mcp_path(session)]
        elif journal := self._dormant.get(id):
            journal.delete()
            del self._dormant[id], self._dormant_ids[journal.key_digest]
        elif id not in self._standing:
            raise self._gone(f"There is no episode {id[:80]!r}")
        self._note(id, event)

    def expire(self) -> Iterator[None]:
        """Delete the episodes that have been idle for too long, pausing after each."""
        oldest = self._clock() - self._limits.idle_timeout
        idle = [id for id, session in self._by_id.items() if session.used < oldest]
        for id in idle + list(self._dormant if self._started < oldest else ()):
            session = self._by_id.get(id)
            if id not in self._standing and (session.used < oldest if session else id in self._dormant):
                try:
                    self.delete(id, "expired")
                except ToolfarmError as error:
                    self.note_refusal(error)
                yield

    def grade(self, session: Session, answer: str | None) -> JsonObject:
        if session.attempt is None:
            raise RefusalError(409, "This episode has no task to be graded on.", 'Create one with {"task": ID}.')
        verdict = session.attempt.grade(answer)
        self.metrics.grades[verdict["passed"]] += 1
        return verdict

    def call(self, session: Session, tool: str, arguments: JsonObject) -> JsonObject:
        """The tool's result. If this raises, the episode is as it was."""
        started = time.perf_counter()
        episode, journal, limits = session.episode, session.journal, self._limits
        if tool not in episode.routes:
            return episode.call(tool).result  # raises, with the names that come closest
        try:
            if session.id not in self._by_id:
                raise self._gone("The episode is gone")
            if episode.call_count >= limits.max_calls:
                raise RefusalError(
                    429,
                    f"This episode has had its {limits.max_calls} calls.",
                    "Reset it, or start the server with a larger --max-calls.",
                )
            check_arguments(arguments, limits.max_depth)
            arguments = episode.redact(arguments)
            mark = journal.size
            journal.append((tool, arguments))
            try:
                answer = self._watchdog.run(episode.take, tool, arguments)
            except (Exception, Overrun) as error:
                refusal = self._explain(error, session.id, tool)
                journal.truncate(mark)
                session.hold(self._replay(journal)[1])
                raise refusal from None
        except ToolfarmError as error:
            self.note_refusal(error)
            raise
        self.metrics.count_call(tool, answer.source, time.perf_counter() - started)
        if answer.source == "miss":
            self.misses.add(episode.routes[tool], episode.redact(arguments), answer)
        if logger.isEnabledFor(logging.DEBUG):
            log(logging.DEBUG, "call", episode=session.id, tool=tool, source=answer.source, refused=answer.refused)
        return answer.result

    def note_refusal(self, error: ToolfarmError) -> int:
        """Count and log a refusal, and give its HTTP status."""
        status = http_status(error)
        self.metrics.refusals[status] += 1
        if status >= 500 or status == 410:
            log(logging.ERROR, "request failed", status=status, cause=error.cause)
        else:
            # The cause may repeat what the client sent, which could be a token in the wrong place.
            log(logging.DEBUG, "request refused", status=status)
        return status

    def _origin(self, id: str, path: str, environments: Sequence[str] | None, task: str | None = None) -> Origin:
        return Origin(
            id=id,
            path=path,
            farm=self.farm.fingerprint,
            environments=None if environments is None else list(dict.fromkeys(environments)),
            task=task,
            task_digest=self._task_digest(task),
            seed=0,
            faults=None,
        )

    def _task_digest(self, task: str | None) -> str | None:
        if task is None or task not in self.tasks:
            return None
        if task not in self._task_digests:
            self._task_digests[task] = digest(self.tasks[task].model_dump_json(exclude_defaults=True))
        return self._task_digests[task]

    def _start(self, origin: Origin) -> Episode | Attempt:
        if origin["task"] is not None:
            return Attempt.start(self.farm, self.tasks[origin["task"]], faults=origin["faults"])
        return self.farm.episode(origin["environments"], seed=origin["seed"], faults=origin["faults"])

    def _require_room(self) -> None:
        if len(self) >= self._limits.max_episodes:
            raise RefusalError(
                429,
                f"The server holds its limit of {self._limits.max_episodes} episodes.",
                "Delete some, or start it with a larger --max-episodes or a shorter --idle-timeout.",
            )

    def _admit(self, origin: Origin, play: Episode | Attempt, event: str, parent: Journal | None = None) -> Session:
        id, path = origin["id"], origin["path"]
        stem = id if path else addresses.standing_id(None)
        journal = JournalFile(self._folder, stem, digest(path or id)) if self._folder else Journal()
        journal.begin(origin, parent)
        self._note(id, event)
        return self._hold(Session(origin, journal, play), self._clock())

    def _hold(self, session: Session, used: float) -> Session:
        session.used = used
        self._by_id[session.id] = self._by_path[self.mcp_path(session)] = session
        return session

    def _wake(self, id: str) -> Session:
        if journal := self._dormant.get(id):
            origin, play = self._replay(journal)
            if origin["id"] != id:
                raise journal.damaged("it is another episode's")
            del self._dormant[id], self._dormant_ids[journal.key_digest]
            self._note(id, "restored")
            return self._hold(Session(origin, journal, play), self._started)
        if id not in self._standing:
            raise self._gone(f"There is no episode {id[:80]!r}")
        name = self._standing[id]
        origin = self._origin(id, "", None if name is None else [name])
        return self._admit(origin, self._start(origin), "created")

    def _replay(self, journal: Journal) -> tuple[Origin, Episode | Attempt]:
        (_, origin), *events = journal.read()
        if origin["farm"] != self.farm.fingerprint:
            raise journal.damaged("it was made with another farm")
        if origin["task_digest"] != self._task_digest(origin["task"]):
            raise journal.damaged(f"the server's --suite lacks its task, {origin['task']!r}, or has changed it")
        play = self._start(origin)
        episode = play.episode if isinstance(play, Attempt) else play
        for offset, event in events:
            try:
                if event != TURN:
                    self._watchdog.run(episode.take, *event)
                elif isinstance(play, Attempt):
                    play.end_turn()
            except FarmError:
                raise
            except (Exception, Overrun) as error:
                if offset != events[-1][0]:
                    raise journal.damaged(f"a call that was answered before now fails ({error!r})") from None
                # The server was killed during a call that was going to fail.
                journal.truncate(offset)
                return self._replay(journal)
        return origin, play

    def _explain(self, error: BaseException, episode: str, tool: str) -> ToolfarmError:
        if isinstance(error, ToolfarmError):
            return error
        if isinstance(error, Overrun):
            log(logging.WARNING, "call stopped", episode=episode, tool=tool)
            return RefusalError(
                422,
                f"The call was stopped after {self._limits.max_call_seconds:g} s of work, and changed nothing.",
                "Ask for less, or start the server with a larger --max-call-seconds.",
            )
        log(logging.ERROR, "call crashed", trace=True, episode=episode, tool=tool)
        return RefusalError(
            500, f"toolfarm failed while answering {tool}, and changed nothing.", "The server's log has the details."
        )

    def _gone(self, opening: str) -> NotFoundError:
        return NotFoundError(
            f"{opening}: it never existed, was deleted, or expired after {self._limits.idle_timeout:g} s without use.",
            "Create another with POST /episodes.",
        )

    def _note(self, episode: str, event: str) -> None:
        self.metrics.episodes[event] += 1
        log(logging.DEBUG, f"episode {event}", episode=episode)
