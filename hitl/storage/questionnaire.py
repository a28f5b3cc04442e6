"""Questions put to a person in the cockpit, and what counts as an answer."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from hitl.core.errors import HitlError
from hitl.storage.config import AnyCase, Section

AGREEMENT = ("Strongly disagree", "Disagree", "Neither", "Agree", "Strongly agree")
MAX_WORDS = 1000  # characters of an answer or an explanation
MAX_QUESTIONS = 60

Answer = int | str | None  # a point of the scale, from 1; or words; or None where it was skipped
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]


def _as_labels(scale: Any) -> Any:
    """TOML makes numbers of `[1, 2, 3]`."""
    return [str(point) if type(point) is int else point for point in scale] if isinstance(scale, list) else scale


class Question(Section):
    name: Name = Field(description="Its column in the table")
    text: str = Field(min_length=1, max_length=500, description="As it is asked")
    kind: Annotated[Literal["scale", "text"], AnyCase] = Field("scale", description="How it is answered")
    scale: Annotated[tuple[str, ...], BeforeValidator(_as_labels)] = Field(
        AGREEMENT, min_length=2, max_length=21, description="The label of each point, lowest first"
    )
    after: Annotated[Literal["trial", "condition", "study"], AnyCase] = Field("condition", description="When")
    required: bool = Field(False, description="Whether it may not be left blank")

    def score(self, point: int) -> int:
        """A scale of whole numbers, such as 0 to 10, scores as its labels say. Any other scores from 1."""
        numbered = all(label.removeprefix("-").isdecimal() for label in self.scale)
        return int(self.scale[point - 1]) if numbered else point


def checked_answers(questions: Sequence[Question], answers: Sequence[Answer]) -> dict[str, Answer]:
    """Scores and words, by each question's name."""
    if len(answers) != len(questions):
        raise HitlError(f"Expected {len(questions)} answers, and got {len(answers)}.")
    return {question.name: _checked(question, answer) for question, answer in zip(questions, answers, strict=True)}


def _checked(question: Question, answer: Answer) -> Answer:
    if answer is None or not str(answer).strip():
        if question.required:
            raise HitlError(f"Please answer: {question.text}")
        return None
    if question.kind == "text" and isinstance(answer, str):
        return answer.strip()
    if question.kind == "scale" and isinstance(answer, int) and 1 <= answer <= len(question.scale):
        return question.score(answer)
    raise HitlError(f"{answer!r} is no answer to: {question.text}")
