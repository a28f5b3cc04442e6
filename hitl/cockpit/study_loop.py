"""The cockpit of a study: participants sign in one at a time, and each is led through their own schedule."""

from collections.abc import Mapping
from typing import Any

from hitl.cockpit import messages
from hitl.cockpit.drive_loop import DriveLoop, State, Survey
from hitl.cockpit.episode import Episode, Staging
from hitl.cockpit.session import Session, check_participant
from hitl.cockpit.wheel import CockpitMode
from hitl.core.errors import HitlError
from hitl.storage.journal import ANONYMOUS
from hitl.storage.questionnaire import Answer
from hitl.storage.run import StoredRun
from hitl.storage.study.measures import measure_trial
from hitl.storage.study.records import Participant
from hitl.storage.study.schedule import PRACTICE, QuestionStep, TrialStep
from hitl.storage.study.setup import StudySetup

# Behind any other gate, a driving key takes over.
WHEEL_MODES: dict[str, CockpitMode] = {"manual": "demonstrate", "joint": "joint"}


class StudyCockpit(DriveLoop):
    """A page is told of its own participant's present step, and of nothing else."""

    def __init__(self, run: StoredRun, setup: StudySetup, first_code: str = "") -> None:
        self._setup, self._records, self._study = setup, setup.records, setup.records.study
        super().__init__(run, Session(self._records.journal, ANONYMOUS), self._study.speed)
        self._participant: Participant | None = None
        self._done = 0  # steps of their schedule
        self._trial: TrialStep | None = None  # that the episode is
        self._pauses = 0
        self._tab: str | None = None  # in which they signed in
        self._first_code = first_code  # offered until someone signs in
        self._for_others = self._common() | {"study": {"signed_in": False, "code": ""}}

    def _seat(self, tab: str | None) -> None:
        super()._seat(tab)
        if tab is not None and tab != self._tab:
            self._tab = tab
            self._sign_out("")

    def _next_episode(self) -> Episode | None:
        if self._participant is None:
            return None
        step = self._participant.steps[self._done]
        if isinstance(step, QuestionStep):
            about = "that trial" if step.position else "that block" if step.block else "the whole study"
            self._survey = Survey(f"{self._session.id}-{self._done}", f"About {about}", step.questions)
            return None
        condition, staged, setup = step.condition, self._setup.staged(step), self._setup
        self._trial, self._pauses, self._mode = step, 0, WHEEL_MODES.get(condition.mode, "intervention")
        gate = None if condition.mode == "manual" else condition.mode
        policy = setup.policies.get(condition.name)
        staging = Staging(
            self._records.path, staged.scenario, staged.seed, gate, policy, setup.familiar, condition.reasons
        )
        return Episode(self.source, self._mode, setup.agent if gate else None, self._session.id, staging)

    def _decided(self, episode: Episode) -> None:
        assert self._participant is not None and self._trial is not None and episode.steps is not None
        if episode.count == 1:
            self._records.note_attempt(self._participant, self._done, episode.id)
        if episode.result:
            staged = self._setup.staged(self._trial)
            outcome = {"seed": staged.seed, "hazard_at": staged.hazard_at, "result": episode.result}
            outcome |= {"attempts": self._records.attempts(self._participant, self._done), "pauses": self._pauses}
            measured = measure_trial(episode.steps, self._records.journal, episode.id)
            self._complete(outcome | measured | {"file": episode.file})

    def _answered(self, answers: Mapping[str, Answer]) -> None:
        self._complete(answers)
        self._go_on()

    def _complete(self, outcome: Mapping[str, Any]) -> None:
        assert self._participant is not None
        self._records.complete(self._participant, self._done, outcome)
        self._done += 1
        # A spreadsheet may hold the table open. It is made from the journal, so the next write catches up.
        self._attempt(self._records.write_table)

    def _go_on(self) -> None:
        assert self._participant is not None
        self._survey = None
        self._interrupt()
        if self._done == len(self._participant.steps):
            self._sign_out("That was the whole study. Thank you.")

    def _obey(self, message: messages.Message) -> None:
        match message:
            case messages.SetParticipant() if self._participant is None:
                self._sign_in(message.name, message.scripted)
            case messages.Button(type="pause"):
                if self._running and self._episode is not None and not self._episode.result:
                    self._pauses += 1
                self._paused = True
            case messages.Button(type="resume") if self._episode is not None:
                self._paused = False
            case messages.Button(type="next") if self._episode is not None and self._episode.result:
                self._go_on()
            case messages.Button(type="end_session" | "cancel_survey"):
                self._sign_out("What you have finished is saved. Enter the same code to go on.")

    def _sign_in(self, name: str, scripted: bool) -> None:
        check_participant(name)
        participant = self._records.enrol(name, scripted)
        done = len(self._records.completed(participant))
        if done == len(participant.steps):
            raise HitlError("That code has finished the study.")
        self._session = Session(self._records.journal, participant.name)
        self._participant, self._done, self._first_code = participant, done, ""
        self._say("Welcome back. You go on where you left off." if done else "")

    def _sign_out(self, words: str) -> None:
        if self._participant is not None:
            self.report.request()
        self._participant = self._trial = self._survey = None
        self._session, self._mode = Session(self._records.journal, ANONYMOUS), "demonstrate"
        self._interrupt()
        self._say(words)

    def _close(self) -> None:
        self._sign_out("")
        super()._close()
        self._records.write_table()

    def _state(self, common: dict[str, Any]) -> State:
        shown: dict[str, Any] = {"signed_in": self._participant is not None, "code": self._first_code}
        if self._trial is not None and self._episode is not None:
            condition = self._trial.condition
            instructions = [text for text in (self._study.instructions, condition.instructions) if text]
            shown |= {"place": self._place(self._trial), "instructions": instructions, "reasons": condition.reasons}
            common["episode"]["number"] = None  # it counts everyone's episodes
        return State(common | {"study": shown}, self._for_others, self._tab)

    def _place(self, trial: TrialStep) -> str:
        study = self._study
        if trial.block == PRACTICE:
            return f"Practice {trial.position} of {len(study.practice)}"
        return f"Block {trial.block} of {len(study.conditions)}, trial {trial.position} of {len(study.trials)}"
