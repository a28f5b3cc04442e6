"""What the page may say to the server."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from hitl.cockpit.wheel import CockpitMode
from hitl.storage.trust_survey import QUESTIONS, SCALE

MAX_BYTES = 8192  # of one message
MAX_EXPLANATION = 1000  # characters
SPEEDS = (0.25, 0.5, 1, 2, 4)

ActionName = Annotated[str, Field(max_length=60)]  # one that the road lacks is ignored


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
    type: Literal["pause", "resume", "hand_back", "train", "end_session", "claim"]


class SetSpeed(_Message):
    type: Literal["speed"]
    speed: Annotated[float, Field(ge=min(SPEEDS), le=max(SPEEDS))]


class SetMode(_Message):
    type: Literal["mode"]
    mode: CockpitMode


class SetParticipant(_Message):
    type: Literal["participant"]
    name: str


class Mark(_Message):
    """Label the decision in `row` of a recording as bad. A second mark of the same one edits the first."""

    type: Literal["mark"]
    file: str
    row: Annotated[int, Field(ge=0)]
    category: str | None = None
    explanation: Annotated[str, Field(max_length=MAX_EXPLANATION)] | None = None


class Unmark(_Message):
    """Withdraw the participant's mark on this decision or, if it has none, their latest since the cockpit started."""

    type: Literal["unmark"]
    file: str | None = None
    row: Annotated[int, Field(ge=0)] = 0


class Answers(_Message):
    """One score for each question, None where it was skipped."""

    type: Literal["answers"]
    scores: Annotated[
        list[Annotated[int, Field(ge=1, le=len(SCALE))] | None],
        Field(min_length=len(QUESTIONS), max_length=len(QUESTIONS)),
    ]


Message = Press | Hold | Button | SetSpeed | SetMode | SetParticipant | Mark | Unmark | Answers
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
