"""One person's session: the requests made of them, their takeovers and reaction times, and their answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hitl.cockpit.episode import Episode
from hitl.core.errors import HitlError
from hitl.storage.journal import Journal
from hitl.storage.questionnaire import Answer

COUNTDOWN = 5.0  # s that a request stays open, by the wall clock and whatever the playback speed
PARTICIPANT = r"\w[\w .'-]{0,39}"  # starts with a letter or a digit, so that no spreadsheet takes it for a formula


def check_participant(name: str) -> None:
    if not re.fullmatch(PARTICIPANT, name):
        raise HitlError(f"A participant's name is up to 40 letters, digits, spaces or . ' - _, not {name!r}.")


@dataclass
class Request:
    id: int
    reason: str
    waited: float = 0.0  # s
    timed: bool = True  # until a pause spoils the reaction time


class Session:
    def __init__(self, journal: Journal, participant: str) -> None:
        check_participant(participant)
        self.participant, self._journal = journal.known_as(participant), journal
        self.request: Request | None = None
        self.reaction: float | None = None  # s, the latest
        self.tally = dict.fromkeys(("episodes", "decisions", "crashes", "requests", "unasked"), 0)

    @cached_property
    def id(self) -> int:
        """Reading it enters the session in the journal."""
        return self._journal.add("sessions", {"participant": self.participant})

    def rename(self, name: str) -> None:
        check_participant(name)
        if name.casefold() != self.participant.casefold():
            name = self._journal.known_as(name)
        self._journal.rename(self.id, name)
        self.participant = name

    def ask(self, episode: Episode, reason: str) -> Request:
        self.request = Request(self._journal.add("requests", self._place(episode)), reason)
        self.tally["requests"] += 1
        return self.request

    def wait(self, seconds: float) -> None:
        if self.request is not None:
            self.request.waited += seconds
            if self.request.waited >= COUNTDOWN:
                self.request = None

    def take_over(self, episode: Episode, speed: float, ago: float) -> None:
        """The key came `ago` seconds before the last `wait`. One that came before the request was not asked for."""
        request, self.request = self.request, None
        if request is not None and request.timed and request.waited < ago:
            request = None
        seconds = request.waited - ago if request is not None and request.timed else None
        self._journal.add("takeovers", self._place(episode) | {"asked": request is not None, "seconds": seconds})
        self.tally["unasked"] += request is None
        if seconds is not None:
            self._journal.add_reaction_time(seconds, self.participant, speed)
            self.reaction = seconds

    def answer(self, scores: Mapping[str, Answer]) -> None:
        given = [(question, score) for question, score in scores.items() if score is not None]
        self._journal.add("answers", *({"session": self.id, "question": text, "score": score} for text, score in given))

    def _place(self, episode: Episode) -> dict[str, int]:
        return {"session": self.id, "episode": episode.id, "step": episode.count}
