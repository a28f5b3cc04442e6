"""Any text, and a table of it, as LaTeX that pdfLaTeX compiles."""

import re
import unicodedata
from collections.abc import Sequence

PREAMBLE = "% Needs \\usepackage{booktabs,graphicx} and \\usepackage[T1]{fontenc}.\n"
WRAPPED = 40  # characters; a column with a longer cell breaks its lines

# A character as it is where the engine or the document's packages know it, and otherwise its number.
_ANY_CHARACTER = (
    r"\providecommand{\hitlchar}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{}[U+#2]\fi\fi}"
)
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_MATHS = {
    "LESS-THAN OR EQUAL TO": r"\leq",
    "GREATER-THAN OR EQUAL TO": r"\geq",
    "NOT EQUAL TO": r"\neq",
    "ALMOST EQUAL TO": r"\approx",
    "MINUS SIGN": "-",
    "INFINITY": r"\infty",
    "GREEK CAPITAL LETTER DELTA": r"\Delta",
    "GREEK SMALL LETTER LAMDA": r"\lambda",
} | {
    f"GREEK SMALL LETTER {name.upper()}": f"\\{name}"
    for name in ("alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "mu", "pi", "rho", "sigma", "tau")
}
_COMMANDS = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {unicodedata.lookup(name): f"${command}$" for name, command in _MATHS.items()}
)
_LIGATURE = re.compile(r"([-<>,`'])(?=\1)|([!?])(?=`)")  # "--gate" would get a dash, and "<<" a guillemet


def escaped(text: str) -> str:
    latex = _LIGATURE.sub(r"\g<0>{}", "".join(map(_character, unicodedata.normalize("NFC", text))))
    # A row's first [ or * would be taken for an option of the line break or the rule before it.
    return f"{{{latex}}}" if latex.startswith(("[", "*")) else latex


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if unicodedata.category(character) in ("Cc", "Cf"):  # invisible
        return ""
    return character if ord(character) < 256 else rf"\hitlchar{{{character}}}{{{ord(character):04X}}}"


def tabular(head: Sequence[str], rows: Sequence[Sequence[str]], of_words: Sequence[bool]) -> str:
    """A booktabs table, no wider than the line. `of_words` says which columns are set to the left."""
    columns = "".join(
        "p{20em}" if any(len(row[at]) > WRAPPED for row in rows) else "l" if words else "r"
        for at, words in enumerate(of_words)
    )
    first, *others = (" & ".join(map(escaped, row)) + r" \\" for row in (head, *rows))
    table = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    definitions = [_ANY_CHARACTER + "%"] if any(r"\hitlchar" in line for line in table) else []
    return PREAMBLE + "\n".join([*definitions, r"\noindent" + _SHRUNK_TO_FIT, *table, r"\end{tabular}}", ""])
