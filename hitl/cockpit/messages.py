"""What the page may say to the server."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from hitl.cockpit.wheel import CockpitMode
from hitl.storage.questionnaire import MAX_QUESTIONS, MAX_WORDS

MAX_BYTES = 65_536  # of one message
SPEEDS = (0.25, 0.5, 1, 2, 4)

ActionName = Annotated[str, Field(max_length=60)]  # one that the road lacks is ignored
Words = Annotated[str, Field(max_length=MAX_WORDS)]
Receipt = Annotated[str, Field(max_length=40)]  # chosen by the page, which sends again until a state lists it


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Press(_Message):
    type: Literal["press"]
    action: ActionName


class Hold(_Message):
    """Keep wheel and pedal at the setting of a continuous action until told otherwise. None lets go of them."""

    type: Literal["hold"]
    action: ActionName | None


class Button(_Message):
    type: Literal["pause", "resume", "next", "hand_back", "train", "end_session", "cancel_survey", "claim"]


class SetSpeed(_Message):
    type: Literal["speed"]
    speed: Annotated[float, Field(ge=min(SPEEDS), le=max(SPEEDS))]


class SetMode(_Message):
    type: Literal["mode"]
    mode: CockpitMode


class SetParticipant(_Message):
    """Someone else's session begins, unless the session is anonymous or this is the `same_person`."""

    type: Literal["participant"]
    name: str
    same_person: bool = False
    scripted: bool = False  # a program is at the keys


class Mark(_Message):
    """Label the decision in `row` of a recording as bad. A second mark of it replaces the fields that it gives."""

    type: Literal["mark"]
    file: str
    row: Annotated[int, Field(ge=0)]
    category: str | None = None
    explanation: Words | None = None
    receipt: Receipt | None = None


class Unmark(_Message):
    """Withdraw the participant's mark on this decision or, if it has none, their latest of the session."""

    type: Literal["unmark"]
    file: str | None = None
    row: Annotated[int, Field(ge=0)] = 0
    receipt: Receipt | None = None


class Discard(_Message):
    """Set a person's episode aside, or take it back."""

    type: Literal["discard", "restore"]
    file: str


class Answers(_Message):
    """One answer for each question, None where it was skipped."""

    type: Literal["answers"]
    scores: Annotated[list[int | Words | None], Field(max_length=MAX_QUESTIONS)]
    survey: str | None = None  # the id of the questionnaire, so that a second click never answers the next one


Message = Press | Hold | Button | SetSpeed | SetMode | SetParticipant | Mark | Unmark | Discard | Answers
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
