"""Puts the parts of a sentence together as the situation to avoid. What could be meant either way is refused."""

import math
from collections.abc import Sequence
from itertools import combinations, product

from hitl.world_model.language.paraphrases import Part, filled, unit_of
from hitl.world_model.language.polarity import UNSURE
from hitl.world_model.language.rule_words import AMOUNT
from hitl.world_model.language.rules import Condition, Rule, is_about_a_thing
from hitl.world_model.language.topics import topic_of

TOO_LONG = 3.0  # s, where no time is given
FASTEST = 60.0  # m/s. A greater speed with no unit was meant in another
ROOMY = {"m": 50.0, "s": 10.0}  # "a gap over" less than this is more likely what to keep to than what to avoid

EITHER_WAY = 'could be what to do or what to avoid. Name what to avoid, or begin with "never" or "always".'
_OURS = {"speed", "acceleration", "command", "lane", "lanes_to_right", "lane_change"}
_TO_THE_CAR_AHEAD = {"gap_ahead", "time_gap", "closing_speed", "time_to_collision"}
_PLACING = {"its_gap_ahead", "its_gap_behind", "passing"}
_UNDER = {"under", "ceiling", "at most"}


class UnreadableError(Exception):
    """Its message goes on from the quoted words."""


def compose(parts: Sequence[Part], mood: str) -> Rule:
    if mood == "twice":
        raise UnreadableError("denies twice, or gives two rules. Name just one thing to avoid.")
    demanded = _demanded(parts, mood)
    if mood == UNSURE or (demanded is None and mood in ("requires", "unclear")):
        raise UnreadableError(EITHER_WAY)
    if any(p.amount and p.meaning.name != "numbered_lane" and not p.amount.amounts[-1].value for p in parts):
        raise UnreadableError("needs an amount over 0.")
    only = parts[0]
    if len(parts) == 1 and not only.meaning.alone:
        raise UnreadableError(
            EITHER_WAY
            if only.paraphrase.kept
            else 'is only a circumstance. Say what to avoid in it, such as "speeding".'
        )
    if len(parts) == 1 and only.denied and not (only.meaning.either or only.paraphrase.kept or only.amount):
        raise UnreadableError(EITHER_WAY)
    if any(part.denied and not part.joined for part in parts):
        raise UnreadableError(EITHER_WAY)
    if any(map(_continues, parts, parts[1:])) or any(map(_loses_its_subject, parts)):
        raise UnreadableError("says something of another vehicle that cannot be read. Reword it.")
    choices = {at: _choices(part, mood, at == demanded) for at, part in enumerate(parts)}
    for at, part in enumerate(parts):
        if part.meaning.name == "lasting":
            beside = at - 1 if at else 1
            choices[beside] = _lasting(choices[beside], part)
    if any(rule and rule[0].fact in _TO_THE_CAR_AHEAD for rule, *_ in choices.values()):
        choices |= {at: [()] for at, p in enumerate(parts) if p.meaning.vague and not any(w.named for w in p.words)}
    for chosen in product(*choices.values()):
        rule = _without_repeats(_stated_over_usual(parts, chosen))
        if _same_thing(parts, chosen) and not any(_exclusive(*pair) for pair in combinations(rule, 2)):
            return rule
    raise UnreadableError("is not one situation with one other thing. Name each situation in a rule of its own.")


def opposite(condition: Condition) -> Condition:
    if condition.negated or (condition.low > -math.inf and condition.high < math.inf):
        return condition._replace(negated=not condition.negated)
    if condition.low == -math.inf:
        return condition._replace(low=condition.high, high=math.inf)
    return condition._replace(low=-math.inf, high=condition.low)


def _demanded(parts: Sequence[Part], mood: str) -> int | None:
    """The place of the part that says what to keep to, if one does. The others say when."""
    main = [(at, part) for at, part in enumerate(parts) if not part.joined and not part.denied]
    for at, part in main:
        if part.amount and part.amount.bound in ("ceiling", "floor"):
            return at
    if mood in ("requires", "unclear"):
        for at, part in main:
            if part.paraphrase.kept or (part.amount and part.meaning.name != "numbered_lane"):
                return at
        if mood == "requires" and parts[0].meaning.either and not parts[0].joined:
            return 0
    return None


def _continues(first: Part, second: Part) -> bool:
    """In "when the car behind accelerates", the last word is not about our car."""
    of_another = first.joined and first.words[0].sense in ("car", "traffic")
    return of_another and not second.joined and any(second.meaning.forms) and not second.meaning.adds


def _loses_its_subject(part: Part) -> bool:
    """Nor is "when the other car is speeding", or "a lorry following closely"."""
    ours = all(form.split()[0] in _OURS for form in part.meaning.forms if form) and any(part.meaning.forms)
    first = part.words[0]
    acts = (part.joined or bool(first.named)) and any(
        word.sense in ("follow", "tailgate", "pass", "cut") for word in part.words[1:2]
    )
    return first.sense in ("car", "traffic") and (acts or (part.joined and ours))


def _choices(part: Part, mood: str, demanded: bool) -> list[Rule]:
    """The conditions that a part may stand for, the most usual first."""
    kept = part.paraphrase.kept
    if (demanded and mood == "forbids") or (kept and not demanded and not part.denied):
        raise UnreadableError(EITHER_WAY)
    named = tuple(kind for word in part.words for kind in word.named)
    forms = part.meaning.suited(part.words)
    if part.meaning.name == "lasting":
        rules: list[Rule] = [()]
    elif part.amount and part.meaning.name != "numbered_lane":
        rules = [_limited(form, part, mood, demanded) for form in forms]
    else:
        rules = [_numbered(part) if part.amount else filled(form, 0) for form in forms]
        if (part.denied or demanded) and not kept:
            rules = [(opposite(rule[0]),) for rule in rules if len(rule) == 1 and not is_about_a_thing(rule[0])]
    if not rules:
        raise UnreadableError(f'asks for the absence of "{part.text}", which cannot be checked. Name what to avoid.')
    return [rule + named for rule in rules]


def _numbered(part: Part) -> Rule:
    assert part.amount
    numbers = [amount.value for amount in part.amount.amounts]
    if part.amount.bound or any(number % 1 or number < 0 for number in numbers):
        raise UnreadableError('does not say what its number measures. Give a unit, as in "a gap under 20 m".')
    return (Condition("lane", min(numbers), max(numbers) + 1),)


def _limited(form: str, part: Part, mood: str, demanded: bool) -> Rule:
    assert part.amount
    values, unit = sorted(amount.value for amount in part.amount.amounts), unit_of(form)
    if not part.amount.amounts[0].unit and ((unit == "m/s" and values[-1] > FASTEST) or part.text == part.amount.text):
        raise UnreadableError('needs a unit for its number, as in "over 100 km/h" or "a gap under 20 m".')
    if values[0] < 0:
        if f"-{AMOUNT}" in form or unit != "m/s²" or part.amount.bound != "under" or demanded or part.denied:
            raise UnreadableError('has a negative number. Give its size, as in "braking harder than 3 m/s²".')
        return (Condition("acceleration", high=values[0]),)
    rule, other = filled(form, values[0]), filled(form, values[-1] + 1)
    varied = [first != second for first, second in zip(rule, other, strict=True)]
    is_window = f"within {AMOUNT}" in form
    if values[1:]:
        if is_window or part.amount.bound or mood == "unclear":
            raise UnreadableError(EITHER_WAY)
        ends = filled(form, values[1])
        spans = (_between(first, second, demanded or part.denied) for first, second in zip(rule, ends, strict=True))
        return tuple(span if varies else same for span, same, varies in zip(spans, rule, varied, strict=True))
    written_under = is_window or f"< {AMOUNT}" in form
    under = _avoids_under(part, mood, demanded, None if part.meaning.either else written_under)
    if under == written_under:
        return rule
    if not part.meaning.either:
        plain = part.amount.bound in ("under", "over") and not demanded and not is_window and sum(varied) == 1
        if not plain or (not part.joined and mood == "names" and values[0] <= ROOMY.get(unit, math.inf)):
            raise UnreadableError(EITHER_WAY)
    return tuple(opposite(condition) if varies else condition for condition, varies in zip(rule, varied, strict=True))


def _avoids_under(part: Part, mood: str, demanded: bool, danger_under: bool | None) -> bool:
    """Whether what lies under the amount is to be avoided. `danger_under` is None where either side may be."""
    assert part.amount
    bound = part.amount.bound
    if not bound:
        if danger_under is None:
            raise UnreadableError("does not say which side of the number to avoid. Say under or over.")
        return danger_under
    under = bound in _UNDER
    if bound == UNSURE or (danger_under is None and demanded and mood == "unclear" and bound in ("under", "over")):
        raise UnreadableError(EITHER_WAY)
    if demanded or part.denied:
        return not under
    if part.joined or mood != "names" or bound in ("under", "over"):
        return under
    if danger_under is None or bound == "keeping over":
        raise UnreadableError(EITHER_WAY)
    return danger_under  # "at least 2 s" and "2 s or less" have the same gap in mind


def _between(first: Condition, second: Condition, negated: bool) -> Condition:
    ends = sorted(end for end in (first.low, first.high, second.low, second.high) if math.isfinite(end))
    return first._replace(low=ends[0], high=ends[-1], negated=negated)


def _lasting(rules: list[Rule], part: Part) -> list[Rule]:
    if part.denied or (part.amount and (part.amount.bound in _UNDER - {"ceiling"} or part.amount.amounts[1:])):
        raise UnreadableError('does not say how long is too long. Say "for more than" a time.')
    seconds = part.amount.amounts[0].value if part.amount else max([c.seconds for c in rules[0]], default=0) or TOO_LONG

    def last(condition: Condition) -> Condition:
        remembered = topic_of(condition.fact).remembered
        return condition._replace(when="throughout", seconds=seconds) if remembered else condition

    def can_last(condition: Condition) -> bool:
        steady = condition.like or condition.fact in ("its_length", "its_width", "its_speed")
        return condition.when != "earlier" and bool(steady or topic_of(condition.fact).remembered)

    if lasting := [tuple(map(last, rule)) for rule in rules if all(map(can_last, rule))]:
        return lasting
    raise UnreadableError("asks how long something has lasted whose past is not kept. Leave the time out.")


def _same_thing(parts: Sequence[Part], rules: Sequence[Rule]) -> bool:
    """A rule is about one other thing, so parts that speak of one must place it alike."""
    facts = (
        {condition.fact for condition in rule if is_about_a_thing(condition)}
        for part, rule in zip(parts, rules, strict=True)
        if not part.meaning.adds
    )
    return all(first & second & _PLACING for first, second in combinations(filter(None, facts), 2))


def _comparable(first: Condition, second: Condition) -> bool:
    same = (first.fact, first.when, first.seconds) == (second.fact, second.when, second.seconds)
    return same and not (first.negated or second.negated or first.like)


def _exclusive(first: Condition, second: Condition) -> bool:
    return _comparable(first, second) and max(first.low, second.low) >= min(first.high, second.high)


def _stated_over_usual(parts: Sequence[Part], rules: Sequence[Rule]) -> list[Condition]:
    """All the conditions, but for a usual limit where an amount was given for the same thing."""

    def side(condition: Condition) -> tuple[str, str, bool, bool]:
        return condition.fact, condition.when, math.isinf(condition.low), math.isinf(condition.high)

    pairs = [(part, condition) for part, rule in zip(parts, rules, strict=True) for condition in rule]
    stated = {side(condition) for part, condition in pairs if part.amount and topic_of(condition.fact).kind == "amount"}
    return [condition for part, condition in pairs if part.amount or side(condition) not in stated]


def _without_repeats(conditions: Sequence[Condition]) -> Rule:
    def implies(first: Condition, second: Condition) -> bool:
        return first != second and _comparable(first, second) and second.low <= first.low and first.high <= second.high

    return tuple(each for each in dict.fromkeys(conditions) if not any(implies(other, each) for other in conditions))
