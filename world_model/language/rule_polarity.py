"""Whether a rule's words name what to avoid, as "over 100 km/h" does, or what to keep to, as "at least 2 s gap" does.

Taking one for the other makes the gate force the very thing that was feared, so whatever could be either is refused.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from hitl.core.errors import HitlError
from hitl.world_model.language.rule_terms import LIMIT, NOT, Token
from hitl.world_model.language.rules import Condition, Rule, in_words

_PROHIBITION = re.compile(
    r"(?:avoid|never|do not|don.t|(?:stay|keep) (?:out of|off|away from)|no(?! \w+ than)|stop(?= \w+ing\b)) "
)
_INSTRUCTION = re.compile(
    r"(?:always|only|keep|stay|remain|maintain|leave|use|have|slow down|speed up)\b|(?:drive|go|be)\b(?! too)"
)
_CONDITIONAL = {"when", "whenever", "while", "whilst", "if", "with"}
_RISKY_WHEN_HIGH = {"speed", "acceleration", "closing_speed"}  # the other measures are gaps and times


def without_prohibition(words: str) -> tuple[str, bool]:
    """The lower-case words after an opening such as "never", and whether there was one."""
    text = re.sub(r"^\W*?(?=[\w<>≤≥])(?:please,? )?", "", " ".join(words.lower().split()), count=1)
    text = re.sub(r"^nothing (?=over|under|above|below|\w+ than)", "not ", text)
    if not (opening := _PROHIBITION.match(text)):
        return text, False
    rest = text[opening.end() :]
    if _PROHIBITION.match(rest):
        raise HitlError(f'"{words}" denies twice. Name just what to avoid.')
    return rest, True


def require_no_instruction(words: str) -> None:
    text, prohibited = without_prohibition(words)
    if not prohibited and _INSTRUCTION.match(text):
        raise _either_way(words)


def with_denied_limits(terms: Sequence[Token]) -> list[Token]:
    """Make one term of "not" and the limit after it, where the two say what is not allowed."""
    joined: list[Token] = []
    for token in terms:
        if token.term == LIMIT and joined and _commands(joined, len(joined) - 1):
            joined[-1] = replace(token, denied=True)
        else:
            joined.append(token)
    return joined


def as_avoided(rule: Rule, terms: Sequence[Token], words: str, prohibited: bool) -> Rule:
    """The situation to avoid, given the `rule` that the `terms` spell out."""
    if any(condition.negated for condition in rule) and any(_commands(terms, at) for at in range(len(terms))):
        raise _either_way(words)
    for at, token in enumerate(terms):
        if token.term != LIMIT or token.limit is None:
            continue
        bounds = token.limit.low, token.limit.high
        condition = next(condition for condition in rule if (condition.low, condition.high) == bounds)
        if token.denied:
            alone = at == 0 or len(rule) == 1
            plain = not prohibited and not token.limit.inclusive
            sure = alone and plain and _one_sided(condition) and (_risky(condition) or condition.fact == "speed")
        elif condition.negated:
            sure = _risky(condition) or not _one_sided(condition)
        elif token.words.startswith(("at least", "at most")) and not prohibited:
            if len(rule) == 1 and condition.high == math.inf and not _risky(condition):
                return (opposite(condition),)
            sure = False
        else:
            sure = _risky(condition) or not token.limit.inclusive
        if not sure:
            sides = (condition, opposite(condition))
            raise _either_way(words, " or ".join(f'"{in_words((side,))}"' for side in sides))
    return rule


def opposite(condition: Condition) -> Condition:
    if condition.negated or not _one_sided(condition):
        return condition._replace(negated=not condition.negated)
    if condition.high == math.inf:
        return Condition(condition.fact, high=condition.low)
    return Condition(condition.fact, low=condition.high)


def _commands(terms: Sequence[Token], at: int) -> bool:
    """Whether this is a negation that may forbid, as in "not speeding", and need not describe, as in "while not"."""
    token = terms[at]
    if token.term != NOT or (at and terms[at - 1].words in _CONDITIONAL):
        return False
    return token.words in ("not", "no", "never") or (token.words == "without" and at == 0)


def _one_sided(condition: Condition) -> bool:
    return condition.low == -math.inf or condition.high == math.inf


def _risky(condition: Condition) -> bool:
    """Whether it holds on the side of its limit that people usually forbid."""
    holds_high = (condition.high == math.inf) != condition.negated
    return holds_high == (condition.fact in _RISKY_WHEN_HIGH)


def _either_way(words: str, choices: str = "") -> HitlError:
    advice = f"Name what to avoid: {choices}." if choices else 'Name what to avoid, or begin with "never".'
    return HitlError(f'"{words}" could be what to do or what to avoid. {advice}')
