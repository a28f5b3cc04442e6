"""The cockpit's clock. One thread takes the driver's messages in order and makes each decision when it is due."""

import queue
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from hitl.cockpit import messages
from hitl.cockpit.episode import Episode
from hitl.cockpit.recordings import Recordings
from hitl.cockpit.session import COUNTDOWN, Session
from hitl.cockpit.training import Training, taught_agent
from hitl.cockpit.wheel import CockpitMode
from hitl.core.errors import HitlError
from hitl.storage.journal import Journal
from hitl.storage.run import StoredRun
from hitl.training.supervision_request import SupervisionRequest

LEAD_IN, AFTERMATH = 1.0, 2.0  # s of standstill before an episode's first decision and after its last
REFRESH = 0.25  # s between states when nothing happens
LAG = 0.08  # s that the page stays behind this clock, on top of the time a step takes, so that it never runs dry


class Cockpit:
    """`run` drives until `stop`. Other threads call `post` and `seat`, and `publish` is called with each new state."""

    def __init__(self, run: StoredRun, participant: str = "anonymous") -> None:
        run.upgrade()
        self.source, self.recordings, self._journal = run, Recordings(run), Journal(run.path)
        self.publish: Callable[[dict[str, Any]], object] = lambda state: None
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._session, self._training = Session(self._journal, participant), Training(run.path)
        self._mode: CockpitMode = "demonstrate"
        self._episode: Episode | None = None
        self._call: SupervisionRequest | None = None
        self._time, self._speed = -LEAD_IN, 1.0  # s into the episode, and such seconds in one real second
        self._ticked, self._step_cost = time.monotonic(), 0.0
        self._seated = self._stopped = self._surveying = False
        self._paused = True
        self._notice: dict[str, Any] = {"id": 0, "text": ""}

    def post(self, message: messages.Message) -> None:
        arrived = time.monotonic()
        self._inbox.put(lambda: self._obey(message, arrived))

    def seat(self, taken: bool) -> None:
        """The clock only runs while a tab is in the driver's seat."""
        self._inbox.put(lambda: setattr(self, "_seated", taken))

    def stop(self) -> None:
        self._inbox.put(lambda: setattr(self, "_stopped", True))

    def run(self) -> None:
        try:
            while not self._stopped:
                self._attempt(self._turn)
                self._show()
        finally:
            self._training.stop()

    @property
    def _running(self) -> bool:
        return self._seated and not self._paused and not self._surveying and self._episode is not None

    @property
    def _due(self) -> float:
        """When the next decision, or the next episode, is due."""
        assert self._episode is not None
        return self._episode.count * self.source.scenario.road.period + AFTERMATH * bool(self._episode.result)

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
        for work in [*waiting, *(self._inbox.get() for _ in range(self._inbox.qsize())), self._follow_call]:
            self._tick()
            self._attempt(work)
        if self._running and self._time >= self._due:
            self._advance()
        elif self._episode is None and self._seated and not self._surveying:
            self._begin(self._mode)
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

    def _begin(self, mode: CockpitMode) -> None:
        self._episode, self._mode, self._session.request = None, mode, None
        self._show()
        try:
            agent = None if mode == "demonstrate" else taught_agent(self.source)
            self._episode = Episode(self.source, mode, agent, self._session.id)
        except HitlError:
            self._mode = "demonstrate"
            raise
        self._time, self._ticked = -LEAD_IN, time.monotonic()

    def _advance(self) -> None:
        episode, session = self._episode, self._session
        assert episode is not None
        if self._call is not None and self._call.decisions <= 0:
            return self._finish_call()
        if episode.result:
            return self._begin(self._mode)
        started = time.monotonic()
        episode.step()
        self._step_cost += 0.3 * (time.monotonic() - started - self._step_cost)
        self._show()
        episode.save(self._speed)
        session.tally["decisions"] += 1
        session.tally["crashes"] += episode.result == "crashed"
        if self._call is not None and self._mode != "demonstrate":
            self._call = replace(self._call, decisions=self._call.decisions - 1)
        episode.look_ahead()

    def _ask_if_needed(self) -> None:
        episode, session = self._episode, self._session
        if episode is None or episode.outlook is None:
            session.request = None
        elif self._running and episode.needs_help and session.request is None:
            request = session.ask(episode, episode.outlook["reason"])
            self._tick()
            request.waited = 0.0  # the reaction time starts now, not before the journal was written

    def _follow_call(self) -> None:
        call = SupervisionRequest.waiting(self.source.path)
        if call is None:
            self._call = None
        elif self._call is None or self._call.round != call.round:
            self._call, self._mode = call, call.mode
            self._interrupt()

    def _finish_call(self) -> None:
        assert self._call is not None
        self._surveying = self._call.last
        self._interrupt()
        if not self._surveying:
            SupervisionRequest.dismiss(self.source.path)
            self._say("Thank you. The run is training again, and will call you for its next round.")

    def _interrupt(self) -> None:
        """Leave the episode, which is saved already. Another begins, paused."""
        self._episode, self._session.request, self._paused = None, None, True

    def _obey(self, message: messages.Message, arrived: float) -> None:
        match message:
            case messages.Press() | messages.Hold():
                self._press(message, arrived)
            case messages.SetSpeed(speed=speed):
                self._speed = speed
            case messages.SetMode(mode=mode) if mode != self._mode:
                self._mode = mode
                self._interrupt()
            case messages.SetParticipant(name=name) if name != self._session.participant:
                self._new_session(name)
            case messages.Mark():
                self._say(f"Marked as bad: {self.recordings.mark(message, self._session.participant)}")
            case messages.Unmark():
                withdrawn = self.recordings.unmark(message, self._session.participant)
                self._say("The mark is withdrawn." if withdrawn else "You have no mark to withdraw here.")
            case messages.Answers(scores=scores) if self._surveying:
                self._session.answer(scores)
                self._new_session(self._session.participant)
                SupervisionRequest.dismiss(self.source.path)
                self._say("Thank you. The session is saved.")
            case messages.Button(type="pause" | "resume"):
                self._paused = message.type == "pause"
            case messages.Button(type="hand_back") if self._episode is not None:
                self._episode.wheel.hand_back()
                self._episode.look_ahead()
            case messages.Button(type="train"):
                self._interrupt()
                self._training.start()
            case messages.Button(type="end_session"):
                self._interrupt()
                self._surveying = True

    def _press(self, message: messages.Press | messages.Hold, arrived: float) -> None:
        episode, actions = self._episode, self.source.scenario.road.actions
        if episode is None or episode.result or message.action not in (*actions, None):
            return
        wheel, was_holding = episode.wheel, episode.wheel.holding
        action = None if message.action is None else actions.index(message.action)
        if isinstance(message, messages.Hold):
            wheel.steady = action
        if action is not None:
            wheel.press(action)
        if wheel.holding and not was_holding:
            self._session.take_over(episode, self._speed, self._ticked - arrived)
        episode.look_ahead()

    def _new_session(self, participant: str) -> None:
        self._session, self._surveying = Session(self._journal, participant), False
        self._interrupt()

    def _say(self, text: str) -> None:
        self._notice = {"id": self._notice["id"] + 1, "text": text}

    def _show(self) -> None:
        self._tick()
        session, request = self._session, self._session.request
        clock = {"time": self._time, "speed": self._speed, "lag": LAG + self._step_cost, "running": self._running}
        self.publish(
            {
                "mode": self._mode,
                "paused": self._paused,
                "surveying": self._surveying,
                "clock": clock,
                "episode": self._episode and self._episode.view(),
                "participant": session.participant,
                "tally": dict(session.tally),
                "reaction": session.reaction,
                "request": request and asdict(request) | {"seconds": COUNTDOWN},
                "call": self._call and asdict(self._call),
                "training": self._training.status(),
                "notice": self._notice,
            }
        )
