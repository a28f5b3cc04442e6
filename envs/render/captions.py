"""Where the words of a clip go: each description at its thing, or at the picture's edge nearest to it."""


def shortened(text: str, characters: int) -> str:
    """On one line. `textwrap` would drop the whole of a text that has no spaces."""
    line = " ".join(text.split())
    return line if len(line) <= characters else line[: characters - 3].rstrip() + "..."
