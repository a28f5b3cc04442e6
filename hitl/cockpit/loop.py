"""Free driving: a person chooses the mode, marks decisions, trains the agent, and answers a run that calls."""

from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

from hitl.cockpit import messages
from hitl.cockpit.drive_loop import DriveLoop, State, Survey
from hitl.cockpit.episode import Episode
from hitl.cockpit.recordings import Recordings
from hitl.cockpit.session import Session
from hitl.cockpit.training import Training, taught_agent
from hitl.core.errors import HitlError
from hitl.storage.journal import ANONYMOUS, Journal
from hitl.storage.questionnaire import Answer
from hitl.storage.run import StoredRun
from hitl.storage.trust_survey import QUESTIONNAIRE
from hitl.training.supervision_request import SupervisionRequest

RECEIPTS = 32  # that a state lists


class Cockpit(DriveLoop):
    def __init__(self, run: StoredRun, participant: str = ANONYMOUS) -> None:
        self._journal = Journal(run.path)
        super().__init__(run, Session(self._journal, participant))
        self.recordings, self._training = Recordings(run), Training(run.path)
        self._call: SupervisionRequest | None = None
        self._receipts: deque[str] = deque(maxlen=RECEIPTS)
        self._marks: list[dict[str, Any]] = []  # on the episode
        self._revision = 0  # counts changes to marks and recordings, so that the page knows when to ask again

    def marks(self, file: str) -> list[dict[str, Any]]:
        return self.recordings.marks(file, self._session.participant)

    def _next_episode(self) -> Episode:
        self._marks = []
        try:
            agent = None if self._mode == "demonstrate" else taught_agent(self.source)
            return Episode(self.source, self._mode, agent, self._session.id)
        except HitlError:
            self._mode = "demonstrate"
            raise

    @property
    def _call_is_served(self) -> bool:
        """Whether a run has called, and all the decisions that it waits for have been supervised."""
        return self._call is not None and self._call.decisions <= 0

    def _advance(self) -> None:
        if self._call_is_served:
            self._finish_call()
        else:
            super()._advance()

    def _decided(self, episode: Episode) -> None:
        self._add_to_call(episode, -1)

    def _add_to_call(self, episode: Episode, decisions: int) -> None:
        """Change what a calling run still waits for."""
        if self._call is not None and episode.wheel.mode != "demonstrate":
            self._call = replace(self._call, decisions=self._call.decisions + decisions)

    def _upkeep(self) -> None:
        if not self._training.running:  # both write the summary
            super()._upkeep()
        call = SupervisionRequest.waiting(self.source.path)
        if call is None:
            self._call = None
        elif self._call is None or self._call.round != call.round:
            self._call, self._mode = call, call.mode
            self._interrupt()

    def _close(self) -> None:
        self._training.stop()
        super()._close()

    def _train(self) -> None:
        self._interrupt()
        folder = self.source.folder
        if not (folder.config.demonstration.steps or folder.demonstration_files() or folder.untrained_files()):
            return self._say("Demonstrate for a while first. To train without demonstrations, use hitl run.")
        self._training.start()

    def _finish_call(self) -> None:
        assert self._call is not None
        if self._call.last:
            return self._open_survey()
        self._interrupt()
        SupervisionRequest.dismiss(self.source.path)
        self._say("Thank you. The run is training again, and will call you for its next round.")

    def _open_survey(self) -> None:
        self._survey, self._paused = Survey(str(self._session.id), "How was that session?", QUESTIONNAIRE), True

    def _answered(self, answers: Mapping[str, Answer]) -> None:
        self._session.answer(answers)
        self._new_session(self._session.participant)
        if self._call is None:
            self.report.request()
            self._say("Thank you. The session is saved, and the report is linked above.")
        else:
            SupervisionRequest.dismiss(self.source.path)
            self._say("Thank you. The session is saved. The run writes its report when it finishes.")

    def _obey(self, message: messages.Message) -> None:
        match message:
            case messages.SetSpeed(speed=speed):
                self._speed = speed
            case messages.SetMode(mode=mode) if mode != self._mode:
                self._mode = mode
                self._interrupt()
            case messages.SetParticipant(name=name) if name != self._session.participant:
                self._set_participant(name, message.same_person)
            case messages.Mark() | messages.Unmark() if message.receipt not in self._receipts:
                self._label(message)
            case messages.Discard():
                self._discard(message)
            case messages.Button(type="pause" | "resume"):
                self._paused = message.type == "pause"
            case messages.Button(type="next") if self._episode is not None and self._episode.result:
                if self._call_is_served:
                    self._finish_call()
                else:
                    self._episode, self._paused = None, False
            case messages.Button(type="train"):
                self._train()
            case messages.Button(type="end_session"):
                self._open_survey()
            case messages.Button(type="cancel_survey"):
                self._survey = None

    def _label(self, message: messages.Mark | messages.Unmark) -> None:
        participant = self._session.participant
        if isinstance(message, messages.Mark):
            self._say(f"Marked as bad: {self.recordings.mark(message, participant)}")
        elif self.recordings.unmark(message, participant):
            self._say("The mark is withdrawn.")
        else:
            self._say("You have no mark to withdraw here.")
        if message.receipt is not None:
            self._receipts.append(message.receipt)
        self._revise()

    def _discard(self, message: messages.Discard) -> None:
        discarding = message.type == "discard"
        episode = self._episode if self._episode is not None and self._episode.file == message.file else None
        # Training may be reading an earlier episode, unless it is waiting for this person.
        with nullcontext() if episode or self._call else self.source.folder.exclusive():
            moved = self.recordings.discard(message.file) if discarding else self.recordings.restore(message.file)
        if episode is not None:
            episode.stop()
            episode.file = moved
            self._session.tally["episodes"] += -1 if discarding else 1
            self._add_to_call(episode, episode.count if discarding else -episode.count)
        self._say("Discarded: nothing will learn from that episode." if discarding else "The episode is restored.")
        self._revise()

    def _set_participant(self, name: str, same_person: bool) -> None:
        session, was = self._session, self._session.participant
        if same_person or was == ANONYMOUS or was.casefold() == name.casefold():
            session.rename(name)
            self.recordings.credit_marks(was, session.participant)
            self._say(f"This whole session is now {session.participant}'s.")
            self._revise()
        else:
            self._new_session(name)

    def _new_session(self, participant: str) -> None:
        self._session, self._survey = Session(self._journal, participant), None
        self.recordings.begin_session()
        self._interrupt()
        self._revise()

    def _revise(self) -> None:
        self._marks = [] if self._episode is None else self.marks(self._episode.file)
        self._revision += 1

    def _state(self, common: dict[str, Any]) -> State:
        beside = {"call": self._call and asdict(self._call), "training": self._training.status()}
        labels = {"marks": self._marks, "receipts": list(self._receipts), "revision": self._revision}
        return State(common | beside | labels | {"report": self.report.status()})
