"""The rules in a predictor's `quality`, in words for the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

QUOTED = 3  # descriptions of a kind, on the terminal
SOURCES = {"labels": "bad labels", "takeovers": "takeovers", "crashes": "recorded crashes"}

Recorded = Mapping[str, Any]  # an entry of `rules` or `unsettled`; those of earlier versions have fewer keys


def sources_in_words(rule: Recorded) -> str:
    counts = [f"{SOURCES[kind]} ({count:,})" for kind, count in rule.get("learned_from", {}).items() if count]
    return f"Learned from {' and '.join(counts)}." if counts else ""


def lacking_in_words(rule: Recorded) -> str:
    return f"{rule['lacking'].capitalize()} ({rule['bad']:,} bad, {rule['good']:,} good)." if "lacking" in rule else ""


def rules_in_words(quality: Any) -> Iterator[str]:
    """Lines about the enforced rules, then the others. A predictor of your own may have any `quality`, or none."""
    if not isinstance(quality, Mapping) or "probe_share" not in quality:
        return
    for key, title in (("rules", "Rule: avoid"), ("unsettled", "Found, but not enforced:")):
        for rule in quality.get(key, ()):
            yield " ".join(filter(None, [f"{title} {rule['rule']}.", lacking_in_words(rule), sources_in_words(rule)]))
            for kind in rule.get("kinds", ()):
                yield from (f"  {side.capitalize()}: {_quoted(texts)}" for side, texts in kind.items() if texts)


def _quoted(texts: list[str]) -> str:
    more = f" and {len(texts) - QUOTED:,} more" if texts[QUOTED:] else ""
    return ", ".join(f'"{text}"' for text in texts[:QUOTED]) + more
