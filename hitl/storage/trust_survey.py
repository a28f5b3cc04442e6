"""The trust questionnaire, and what each participant's answers and takeovers add up to."""

from pathlib import Path
from typing import Any

from hitl.storage.journal import Journal
from hitl.storage.questionnaire import Question

QUESTIONS = (  # a higher score always means more trust
    "I trust the agent to drive safely.",
    "I could tell what the agent would do next.",
    "It asked for help at the right moments.",
    "The reasons it gave made sense to me.",
    "I would let it drive without watching.",
)
QUESTIONNAIRE = tuple(Question(name=text, text=text) for text in QUESTIONS)

_PARTICIPANTS = """
SELECT participant, COUNT(*) AS sessions,
    SUM((SELECT COUNT(*) FROM takeovers WHERE session = sessions.id AND NOT asked)) AS unasked_takeovers,
    SUM((SELECT COUNT(*) FROM requests WHERE session = sessions.id)) AS requests,
    (SELECT AVG(seconds) FROM takeovers JOIN sessions AS own ON own.id = session
        WHERE own.participant = sessions.participant) AS mean_reaction_time
FROM sessions
WHERE id IN (SELECT session FROM episodes JOIN decisions ON episode = episodes.id UNION SELECT session FROM answers)
GROUP BY participant ORDER BY participant
"""
_SCORES = """
SELECT question, AVG(score) AS mean FROM answers JOIN sessions ON sessions.id = session
WHERE participant = ? GROUP BY question ORDER BY MIN(answers.id)
"""


def trust_by_participant(run_path: Path | str) -> list[dict[str, Any]]:
    """For each participant: `sessions`, `scores` (question to mean, 1 to 5; empty if never answered),
    `unasked_takeovers`, `requests` and `mean_reaction_time` (s, or None)."""
    journal = Journal(run_path)
    return [
        person | {"scores": {row["question"]: row["mean"] for row in journal.read(_SCORES, person["participant"])}}
        for person in journal.read(_PARTICIPANTS)
    ]
