"""One agent in a live deployment: tasks in, stamped votes out, through outages."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from votary.client.transport import RefusedError, Transport, UnreachableError
from votary.consensus.curves import stamp
from votary.messages import Calibration, Calibrations, RecalibrationRequest, Task, Vote
from votary_agents.definition import is_asked
from votary_agents.voter import Voter

_REMEMBERED_TASKS = 10_000
_UNSENT_VOTES = 1000
_RECONNECT_PAUSE_S = 0.5
_MAX_SENDING_TIME_S = 1.0

log = structlog.get_logger()


@dataclass(frozen=True)
class _Unsent:
    vote: Vote
    due: float


class Member:
    def __init__(
        self,
        voter: Voter,
        transport: Transport,
        on_recalibration: Callable[[RecalibrationRequest], object] | None = None,
    ) -> None:
        self._voter = voter
        self._agent = voter.agent
        self._transport = transport
        self._on_recalibration = on_recalibration
        self._log = log.bind(agent=self._agent.name)
        self._calibrations: dict[str, Calibration | None] = {}
        self._seen: OrderedDict[tuple[str, float | None], None] = OrderedDict()
        self._slots = asyncio.Semaphore(self._agent.concurrency)
        self._unsent: asyncio.Queue[_Unsent] = asyncio.Queue(_UNSENT_VOTES)
        self._answering: set[asyncio.Task[None]] = set()
        self._typical_call_s = 0.0

    async def start(self, group: asyncio.TaskGroup) -> None:
        """Return once subscribed. The work goes on in `group`, until `stop`."""
        self._group = group
        self._helpers = [
            await self._subscribe(self._follow_calibrations),
            group.create_task(self._send_votes()),
        ]
        self._taking = await self._subscribe(self._take_tasks)
        self._log.info("agent ready", model=self._agent.model)

    async def stop(self, grace_s: float) -> None:
        """Take no more tasks, and give those in hand a while to be answered."""
        self._taking.cancel()
        try:
            async with asyncio.timeout(grace_s):
                if self._answering:
                    await asyncio.wait(self._answering)
                await self._unsent.join()
        except TimeoutError:
            self._log.warning("stopped with tasks unanswered")
        for work in (*self._answering, *self._helpers):
            work.cancel()

    async def _subscribe(
        self, follow: Callable[[asyncio.Event], Awaitable[None]]
    ) -> asyncio.Task[None]:
        """A wrong address or key fails at once. After that, an outage is waited out."""
        subscribed = asyncio.Event()

        async def keep_following() -> None:
            standing = subscribed
            while True:
                try:
                    await follow(standing)
                except UnreachableError as error:
                    if not subscribed.is_set():
                        raise
                    self._log.warning("reconnecting", problem=str(error))
                except RefusedError as error:
                    # A feed may refuse to resume from too far back, yet accept a fresh start.
                    if not standing.is_set():
                        raise
                    self._log.warning("subscribing again", problem=str(error))
                standing = asyncio.Event()
                await asyncio.sleep(_RECONNECT_PAUSE_S)

        following = self._group.create_task(keep_following())
        await subscribed.wait()
        return following

    async def _follow_calibrations(self, subscribed: asyncio.Event) -> None:
        async with self._transport.events(("calibrations", "recalibration")) as events:
            # Read after subscribing, so that no version falls between the two.
            live = await self._transport.calibrations()
            self._calibrations = {
                domain: calibration_of(self._agent.model, each) for domain, each in live.items()
            }
            is_listed = any(each.policy.reviewer == self._agent.name for each in live.values())
            if self._agent.role == "reviewer" and not is_listed:
                self._log.warning(
                    "no policy lists this reviewer, so it gets no cases",
                    fix=f'add reviewer = "{self._agent.name}" to the policy',
                )
            subscribed.set()
            async for event in events:
                if isinstance(event, Calibrations):
                    self._calibrations[event.domain] = calibration_of(self._agent.model, event)
                elif isinstance(event, RecalibrationRequest) and event.model == self._agent.model:
                    self._report(event)

    def _report(self, request: RecalibrationRequest) -> None:
        self._log.warning(
            "model needs recalibration",
            model=request.model,
            domain=request.domain,
            reason=request.reason,
            detail=request.detail,
            labels_needed=request.labels_needed,
        )
        try:
            if self._on_recalibration is not None:
                self._on_recalibration(request)
        except Exception:
            self._log.exception("on_recalibration failed")

    async def _take_tasks(self, subscribed: asyncio.Event) -> None:
        async with self._transport.tasks(self._agent.name) as tasks:
            subscribed.set()
            async for task in tasks:
                if not is_asked(self._agent, task) or (task.task, task.asked_at) in self._seen:
                    continue
                await self._slots.acquire()
                # A second answer might differ from the first, and be rejected as a conflict.
                self._seen[task.task, task.asked_at] = None
                if len(self._seen) > _REMEMBERED_TASKS:
                    self._seen.popitem(last=False)
                answering = self._group.create_task(self._answer(task))
                self._answering.add(answering)
                answering.add_done_callback(self._answering.discard)
                # Take the next only with a slot free: until then a replica may have it.
                async with self._slots:
                    pass

    async def _answer(self, task: Task) -> None:
        try:
            now = time.time()
            waited_s = 0.0 if task.asked_at is None else max(now - task.asked_at, 0.0)
            deadline_s = math.inf if task.deadline_s is None else task.deadline_s
            if waited_s >= deadline_s:
                self._log.warning(
                    "skipped a task past its deadline: there is a backlog, or this clock is ahead",
                    task=task.task,
                    late_s=round(waited_s - deadline_s, 1),
                )
                return
            time_left_s = deadline_s - waited_s - min(deadline_s / 10, _MAX_SENDING_TIME_S)
            vote = await self._vote(task, time_left_s, waited_s)
            await self._unsent.put(_Unsent(vote, due=now - waited_s + deadline_s))
        finally:
            self._slots.release()

    async def _vote(self, task: Task, time_left_s: float, waited_s: float) -> Vote:
        # Behind a backlog every task would be begun too late and time out. Passing over those
        # that have used most of their time in waiting lets the rest be answered.
        if time_left_s < min(1.5 * self._typical_call_s, waited_s):
            self._typical_call_s *= 0.98  # so that one slow spell is not held against it for ever
            self._log.warning("overloaded: add replicas, or raise `concurrency`", task=task.task)
            return self._voter.abstain(task, "timeout: the agent is overloaded")
        began = time.monotonic()
        vote = await self._voter.vote(task, time_left_s if math.isfinite(time_left_s) else None)
        took_s = time.monotonic() - began
        self._typical_call_s = 0.8 * (self._typical_call_s or took_s) + 0.2 * took_s
        return vote

    async def _send_votes(self) -> None:
        while True:
            batch = [await self._unsent.get()]
            while not self._unsent.empty():
                batch.append(self._unsent.get_nowait())
            # Stamped once: a retry must repeat the vote exactly to be harmless.
            stamped = [
                _Unsent(stamp(each.vote, self._calibrations.get(each.vote.domain)), each.due)
                for each in batch
            ]
            await self._send(stamped)
            for _ in batch:
                self._unsent.task_done()

    async def _send(self, batch: list[_Unsent]) -> None:
        while batch:
            try:
                rejects = await self._transport.send([each.vote for each in batch])
            except UnreachableError as error:
                self._log.warning("cannot send votes", votes=len(batch), problem=str(error))
                await asyncio.sleep(_RECONNECT_PAUSE_S)
                batch = [each for each in batch if each.due > time.time()]
                continue
            for reject in rejects:
                if reject.cause == "unauthorized":
                    raise RefusedError(f"agent {self._agent.name!r}: {reject.detail}")
                # A case may close without waiting for this agent, as for one on trial.
                report = self._log.debug if reject.cause == "late" else self._log.warning
                report("vote rejected", task=reject.task, cause=reject.cause, detail=reject.detail)
            return


def calibration_of(model: str, live: Calibrations) -> Calibration | None:
    return next((each for each in live.models if each.model == model), None)
