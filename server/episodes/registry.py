"""Every episode that one worker holds, and all that can be done to them.

It is synchronous and belongs to one thread, so each operation is atomic, and an episode's calls take turns.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from toolfarm.common.values import Json, JsonObject
from toolfarm.environments.episode.episode import Episode
from toolfarm.environments.farm.farm import Farm
from toolfarm.environments.model.model import Answer
from toolfarm.environments.tasks.suite import find_task
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import NotFoundError, ToolfarmError
from toolfarm.server import addresses
from toolfarm.server.episodes.arguments import check_arguments
from toolfarm.server.episodes.loader import Loader
from toolfarm.server.episodes.migration import migrate
from toolfarm.server.episodes.misses import Misses
from toolfarm.server.episodes.session import Loading, Play, Session, episode_of
from toolfarm.server.episodes.sessions import Outcome, Sessions
from toolfarm.server.episodes.statedir import StateDir
from toolfarm.server.episodes.watchdog import Overrun, Watchdog
from toolfarm.server.logs import log, logger
from toolfarm.server.metrics import Metrics
from toolfarm.server.refusals import RefusalError, http_status
from toolfarm.server.settings import Settings, is_loopback

T = TypeVar("T")


def _take(episode: Episode, tool: str, arguments: JsonObject) -> tuple[JsonObject, Answer]:
    """The redacted arguments, and the answer."""
    arguments = episode.redact(arguments)
    return arguments, episode.take(tool, arguments)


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
        self._loader = Loader(farm, self.tasks)
        names = [None, *farm.environments] if settings.standing else []
        self._standing = {addresses.standing_id(name): name for name in names}
        standing_paths = {id: self.standing_path(name) for id, name in self._standing.items()}
        self._standing_ids = {path: id for id, path in standing_paths.items()}
        self._folder = StateDir(settings.state_dir, farm.fingerprint, worker, workers, sync=settings.sync)
        try:
            with self._folder.explained():
                self._leftovers = migrate(self._folder, self._loader, worker, workers)
        except BaseException:
            self._folder.close()
            raise
        self.sessions = Sessions(self._folder, standing_paths, self._load, self._limits.cache_mb * 1e6, clock)
        self._watchdog = Watchdog(self._limits.max_call_seconds)
        self._closed = False

    def __len__(self) -> int:
        return len(self.sessions)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._watchdog.close()
            with contextlib.closing(self._folder), self._noting_refusals():
                self.sessions.close()

    def standing_path(self, environment: str | None) -> str:
        return addresses.standing_path(environment, None if is_loopback(self.settings.host) else self.settings.token)

    def get(self, id: str) -> Session:
        """The episode with this id. A standing one is begun if need be."""
        if session := self.sessions.with_id(id):
            return self.sessions.use(session)
        self._leftovers.refuse(id)
        if id not in self._standing:
            raise self._gone(f"There is no episode {id[:80]!r}")
        name = self._standing[id]
        origin = self._origin(None if name is None else [name])
        return self._admit(id, None, origin, self._loader.start(origin))

    def at(self, path: str) -> Session:
        """The episode whose MCP endpoint this is."""
        path = path.rstrip("/")
        if id := self._standing_ids.get(path):
            return self.get(id)
        if session := self.sessions.with_path(path):
            return self.sessions.use(session)
        self._leftovers.refuse(path)
        if path.startswith("/e/"):
            raise self._gone("There is no episode at this URL")
        raise NotFoundError("No environment is served at this URL.", "GET /environments gives their URLs.")

    def summary(self, session: Session) -> JsonObject:
        """Facts that need none of the episode's rows."""
        fresh = episode_of(self._loader.start(session.origin))
        return {
            "environments": fresh.environments,
            "task": session.origin["task"],
            "seed": fresh.seed,
            "calls": session.log.calls,
            "doubtful_calls": session.log.doubtful_calls,
            "capped": session.origin.get("capped") == session.log.branch,
            "idle_seconds": round(max(0.0, self.sessions.now() - session.used), 3),
        }

    def create(
        self,
        environments: Sequence[str] | None = None,
        task: str | None = None,
        seed: int | None = None,
        faults: Json = None,
        max_calls: int | None = None,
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
        origin = self._origin(environments, task) | {"seed": seed or 0, "faults": faults, "max_calls": max_calls}
        self._require_room()
        id, path = addresses.new_id(self._worker), addresses.new_path(self._worker)
        return self._admit(id, path, origin, self._loader.start(origin))

    def fork(self, parent: Session) -> Session:
        self._require_room()
        self.sessions.commit()
        # It shares steps with its parent, and so goes in the same database.
        number = addresses.number_of(f"/episodes/{parent.id}") or 0
        id, path = addresses.new_id(number), addresses.new_path(number)
        return self._admit(id, path, parent.origin, parent.play.fork(), parent)

    def reset(self, session: Session) -> None:
        self.sessions.reset(session, self._loader.start(session.origin))
        self._note(session.id, "reset")

    def delete(self, id: str) -> None:
        if session := self.sessions.with_id(id):
            self.sessions.delete(session.log.database, [session])
        elif not self._leftovers.delete(id) and id not in self._standing:
            raise self._gone(f"There is no episode {id[:80]!r}")
        self._note(id, "deleted")

    def tidy(self) -> Iterator[None]:
        """Delete the episodes that have been idle for too long, and free memory and disk, pausing often."""
        with self._noting_refusals():
            for expired in self.sessions.tidy(self._limits.idle_timeout):
                for session in expired:
                    self._note(session.id, "expired")
                yield

    def diff(self, session: Session) -> list[JsonObject]:
        return self._bounded(session, "the diff", session.episode.diff)

    def grade(self, session: Session, answer: str | None) -> JsonObject:
        self.sessions.commit()
        if session.attempt is None:
            raise RefusalError(409, "This episode has no task to be graded on.", 'Create one with {"task": ID}.')
        verdict = self._bounded(session, "grading", session.attempt.grade, answer)
        self.metrics.grades[verdict["passed"]] += 1
        return verdict

    def end_turn(self, session: Session) -> str | None:
        """The next instruction, if there is one."""
        self.sessions.commit()
        attempt = session.attempt
        if attempt is None or attempt.turn == len(attempt.task.turns):
            return None
        instruction = self._bounded(session, "ending the turn", attempt.end_turn)
        session.log.add_turn()
        outcomes: list[Outcome] = []
        self.sessions.waiting.append((session, {}, outcomes.append))
        self._committed(outcomes)
        return instruction

    def call(self, session: Session, tool: str, arguments: JsonObject) -> JsonObject:
        """The tool's result, once the call is committed. If this raises, the episode is as it was."""
        if tool not in session.episode.routes:
            return session.episode.call(tool).result  # raises, with the names that come closest
        outcomes: list[Outcome] = []
        try:
            self.stage(session, tool, arguments, outcomes.append)
            return self._committed(outcomes)
        except ToolfarmError as error:
            self.note_refusal(error)
            raise

    def stage(self, session: Session, tool: str, arguments: JsonObject, tell: Callable[[Outcome], object]) -> None:
        """`call` of a known tool, without the commit. `tell` gets the outcome at the next `sessions.commit`."""
        started = time.perf_counter()
        episode, limits = session.episode, self._limits
        if session.deleted:
            raise self._gone("The episode is gone")
        max_calls = min(limits.max_calls, session.origin.get("max_calls") or limits.max_calls)
        if episode.call_count >= max_calls:
            # It names the branch, so that a fork or a reset starts without the mark.
            self.sessions.amend(session, session.origin | {"capped": session.log.branch})
            raise RefusalError(
                429,
                f"This episode has had its {max_calls} calls.",
                "Reset it, or raise --max-calls.",
            )
        check_arguments(arguments, limits.max_depth)
        arguments, answer = self._bounded(session, tool, _take, episode, tool, arguments)
        self.sessions.waiting.append((self.sessions.use(session), answer.result, tell))
        source = answer.source
        self.metrics.count_call(tool, source, time.perf_counter() - started)
        if source == "miss" or source == "guess":
            self.misses.add(episode.routes[tool], arguments, answer)
        if logger.isEnabledFor(logging.DEBUG):
            log(logging.DEBUG, "call", episode=session.id, tool=tool, source=source, refused=answer.refused)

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

    @contextlib.contextmanager
    def _noting_refusals(self) -> Iterator[None]:
        try:
            yield
        except ToolfarmError as error:
            self.note_refusal(error)

    def _committed(self, outcomes: list[Outcome]) -> JsonObject:
        self.sessions.commit()
        if isinstance(outcomes[0], ToolfarmError):
            raise outcomes[0]
        return outcomes[0]

    def _bounded(self, session: Session, name: str, work: Callable[..., T], *arguments: object) -> T:
        """Do some work on an episode within the time limit. If it fails midway, it is undone."""
        end = session.log.end
        try:
            return self._watchdog.run(work, *arguments)
        except (Exception, Overrun) as error:
            self.sessions.undo(session, end)
            raise self._explain(error, session.id, name) from None

    def _load(self, session: Session) -> Loading:
        self.sessions.commit()
        if session.deleted:
            raise self._gone("The episode is gone")
        yield from self._loader.load(session)
        self.sessions.use(session)
        self._note(session.id, "restored")

    def _origin(self, environments: Sequence[str] | None, task: str | None = None) -> JsonObject:
        return {
            "environments": None if environments is None else list(dict.fromkeys(environments)),
            "task": task,
            "task_digest": self._loader.task_digest(task),
            "seed": 0,
            "faults": None,
        }

    def _require_room(self) -> None:
        if len(self) >= self._limits.max_episodes:
            raise RefusalError(
                429,
                f"The server holds its limit of {self._limits.max_episodes} episodes.",
                "Delete some, or start it with a larger --max-episodes or a shorter --idle-timeout.",
            )

    def _admit(
        self, id: str, path: str | None, origin: JsonObject, play: Play, parent: Session | None = None
    ) -> Session:
        session = self.sessions.add(id, path, origin, play, parent)
        self._note(id, "forked" if parent else "created")
        return session

    def _explain(self, error: BaseException, episode: str, work: str) -> ToolfarmError:
        if isinstance(error, ToolfarmError):
            return error
        if isinstance(error, Overrun):
            log(logging.WARNING, "call stopped", episode=episode, tool=work)
            return RefusalError(
                422,
                f"The request was stopped after {self._limits.max_call_seconds:g} s of work, and changed nothing.",
                "Ask for less, or start the server with a larger --max-call-seconds.",
            )
        log(logging.ERROR, "call crashed", trace=True, episode=episode, tool=work)
        return RefusalError(
            500, f"toolfarm failed while working on {work}, and changed nothing.", "The server's log has the details."
        )

    def _gone(self, opening: str) -> NotFoundError:
        return NotFoundError(
            f"{opening}: it never existed, was deleted, or expired after {self._limits.idle_timeout:g} s without use.",
            "Create another with POST /episodes.",
        )

    def _note(self, episode: str, event: str) -> None:
        self.metrics.episodes[event] += 1
        log(logging.DEBUG, f"episode {event}", episode=episode)
