"""The cockpit's clock. One thread takes the driver's messages in order and makes each decision when it is due."""

import math
import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from hitl.cockpit import messages
from hitl.cockpit.episode import Episode
from hitl.cockpit.reporting import ReportUpdates
from hitl.cockpit.session import COUNTDOWN, Session
from hitl.cockpit.wheel import CockpitMode
from hitl.core.errors import HitlError
from hitl.storage.questionnaire import Answer, Question, checked_answers
from hitl.storage.run import StoredRun

LEAD_IN = 1.0  # s of standstill before an episode's first decision
REFRESH = 0.25  # s between states when nothing happens
LAG = 0.08  # s that the page stays behind this clock, on top of the time a step takes, so that it never runs dry


@dataclass(frozen=True)
class Survey:
    id: str
    title: str
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class State:
    """What the page shows. If there is something `for_others`, only the driving tab called `owner` gets `shown`."""

    shown: dict[str, Any]
    for_others: dict[str, Any] | None = None
    owner: str | None = None

    def seen_from(self, tab: str, driving: bool) -> dict[str, Any]:
        return self.shown if self.for_others is None or (driving and tab == self.owner) else self.for_others


class DriveLoop(ABC):
    """`run` drives until `stop`. Other threads call `post` and `seat`, and `publish` is called with each new state.

    A subclass says which episode comes next, and obeys the messages that are not about driving.
    """

    def __init__(self, run: StoredRun, session: Session, speed: float = 1.0) -> None:
        run.upgrade()
        self.source, self.report, self._session = run, ReportUpdates(run.path), session
        self.publish: Callable[[State], object] = lambda state: None
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._mode: CockpitMode = "demonstrate"
        self._episode: Episode | None = None
        self._survey: Survey | None = None
        self._time, self._speed = -LEAD_IN, speed  # s into the episode, and such seconds in one real second
        self._ticked, self._step_cost = time.monotonic(), 0.0
        self._seated = self._stopped = False
        self._paused = True
        self._notice: dict[str, Any] = {"id": 0, "text": ""}

    def post(self, message: messages.Message) -> None:
        arrived = time.monotonic()
        self._inbox.put(lambda: self._hear(message, arrived))

    def seat(self, tab: str | None) -> None:
        """The clock only runs while a tab is in the driver's seat."""
        self._inbox.put(lambda: self._seat(tab))

    def stop(self) -> None:
        self._inbox.put(lambda: setattr(self, "_stopped", True))

    def run(self) -> None:
        try:
            while not self._stopped:
                self._attempt(self._turn)
                self._show()
        finally:
            self._close()

    @abstractmethod
    def _next_episode(self) -> Episode | None:
        """Called whenever someone is seated and there is neither an episode nor a questionnaire."""

    @abstractmethod
    def _obey(self, message: messages.Message) -> None: ...

    @abstractmethod
    def _decided(self, episode: Episode) -> None:
        """Called after each decision has been saved."""

    @abstractmethod
    def _answered(self, answers: Mapping[str, Answer]) -> None: ...

    @abstractmethod
    def _state(self, common: dict[str, Any]) -> State: ...

    def _seat(self, tab: str | None) -> None:
        self._seated = tab is not None

    def _upkeep(self) -> None:
        """Called once a turn, after the messages."""
        self.report.start_if_wanted()

    def _close(self) -> None:
        self.report.finish()

    @property
    def _running(self) -> bool:
        return self._seated and not self._paused and self._survey is None and self._episode is not None

    @property
    def _due(self) -> float:
        """When the next decision is due. After an episode's last, nothing happens until the person asks."""
        assert self._episode is not None
        return math.inf if self._episode.result else self._episode.count * self.source.scenario.road.period

    def _attempt(self, work: Callable[[], None]) -> None:
        """A full disk or a damaged file pauses the drive and is shown, so that nobody drives on unrecorded."""
        try:
            work()
        except (HitlError, OSError) as error:
            self._paused = True
            self._say(str(error))

    def _turn(self) -> None:
        wait = min(REFRESH, (self._due - self._time) / self._speed) if self._running else REFRESH
        try:
            waiting = [self._inbox.get(timeout=max(wait - (time.monotonic() - self._ticked), 0))]
        except queue.Empty:
            waiting = []
        for work in [*waiting, *(self._inbox.get() for _ in range(self._inbox.qsize())), self._upkeep]:
            self._tick()
            self._attempt(work)
        if self._running and self._time >= self._due:
            self._advance()
        elif self._episode is None and self._seated and self._survey is None:
            self._show()
            self._episode = self._next_episode()
            self._time, self._ticked = -LEAD_IN, time.monotonic()
        self._ask_if_needed()

    def _tick(self) -> None:
        now = time.monotonic()
        passed, self._ticked = now - self._ticked, now
        if self._running:
            # After a stall the drive goes on from where it was, rather than rushing through decisions unseen.
            self._time = min(self._time + passed * self._speed, self._due + self.source.scenario.road.period / 2)
            self._session.wait(passed)
        elif self._session.request is not None:
            self._session.request.timed = False

    def _advance(self) -> None:
        episode, tally = self._episode, self._session.tally
        assert episode is not None
        started = time.monotonic()
        episode.step()
        self._step_cost += 0.3 * (time.monotonic() - started - self._step_cost)
        self._show()
        episode.save(self._speed)
        if episode.count == 1:
            tally["episodes"] += 1
        if episode.result == "crashed":
            tally["crashes"] += 1
        tally["decisions"] += 1
        self._decided(episode)
        episode.look_ahead()

    def _ask_if_needed(self) -> None:
        episode, session = self._episode, self._session
        if episode is None or episode.outlook is None:
            session.request = None
        elif self._running and episode.needs_help and session.request is None:
            request = session.ask(episode, episode.outlook["reason"])
            self._tick()
            request.waited = 0.0  # the reaction time starts now, not before the journal was written

    def _interrupt(self) -> None:
        """Leave the episode, which is saved already. Another begins, paused."""
        self._episode, self._session.request, self._paused = None, None, True

    def _hear(self, message: messages.Message, arrived: float) -> None:
        match message:
            case messages.Press() | messages.Hold():
                self._press(message, arrived)
            case messages.Answers():
                if self._survey is not None and message.survey in (None, self._survey.id):
                    self._answered(checked_answers(self._survey.questions, message.scores))
            case messages.Button(type="hand_back") if self._episode is not None:
                self._episode.wheel.hand_back()
                self._episode.look_ahead()
            case _:
                self._obey(message)

    def _press(self, message: messages.Press | messages.Hold, arrived: float) -> None:
        episode, actions = self._episode, self.source.scenario.road.actions
        if episode is None or episode.result or message.action not in (*actions, None):
            return
        wheel, was_holding = episode.wheel, episode.wheel.holding
        action = None if message.action is None else actions.index(message.action)
        if action is not None and wheel.mode == "intervention" and not self._running:
            return  # nobody takes over from a car that is not being driven
        if isinstance(message, messages.Hold):
            wheel.steady = action
        if action is not None:
            wheel.press(action)
        if wheel.holding and not was_holding:
            self._session.take_over(episode, self._speed, self._ticked - arrived)
        episode.look_ahead()

    def _say(self, text: str) -> None:
        self._notice = {"id": self._notice["id"] + 1, "text": text}

    def _show(self) -> None:
        self._tick()
        self.publish(self._state(self._common()))

    def _common(self) -> dict[str, Any]:
        session, request, survey = self._session, self._session.request, self._survey
        clock = {"time": self._time, "speed": self._speed, "lag": LAG + self._step_cost, "running": self._running}
        return {
            "mode": self._mode,
            "paused": self._paused,
            "surveying": survey and asdict(survey) | {"questions": [each.model_dump() for each in survey.questions]},
            "clock": clock,
            "episode": self._episode and self._episode.view(),
            "participant": session.participant,
            "tally": dict(session.tally),
            "reaction": session.reaction,
            "request": request and asdict(request) | {"seconds": COUNTDOWN},
            "notice": self._notice,
        }
