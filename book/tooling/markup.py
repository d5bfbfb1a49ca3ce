"""Convert prose between MyST, which Sphinx reads, and a form that any viewer shows.

JupyterLab, Colab and GitHub show a role such as {eq}`label` as raw text. So a notebook
stores ``<span data-eq="label">(2.1)</span>``, which shows as its text anywhere, and the
site's build turns that back into the role.
"""

import re
from collections.abc import Callable
from html import escape

ROLES = {
    "glue:text": "glue",
    "eq": "eq",
    "numref": "figure",
    "cite:p": "cite",
    "cite:t": "cite-text",
}
ROLE = re.compile(r"\{(" + "|".join(ROLES) + r")\}`([^`]+)`")
SPAN = re.compile(r'<span data-([a-z-]+)="([^"]+)">[^<]*</span>')
LABELLED = re.compile(r"\s*\$\$ \(([\w:-]+)\)$", re.M)
TAGGED = re.compile(r"\n\\tag\{[\d.]+\}\n\$\$ <!-- ([\w:-]+) -->$", re.M)
EXERCISE = re.compile(r"\A### Exercise[ \d.]*: *(.+)")
SOLUTION = "#### Solution"


def to_myst(text: str) -> str:
    """Turn the portable forms back into MyST roles and equation labels."""
    roles = {kind: role for role, kind in ROLES.items()}
    text = SPAN.sub(lambda m: f"{{{roles[m[1]]}}}`{m[2]}`", text)
    return TAGGED.sub(r"\n$$ (\1)", text)


def to_sphinx(text: str) -> str:
    """As `to_myst`, with the format that glue from another page cannot do without."""
    return re.sub(r"(\{glue:text\}`[^`]+::[\w-]+)`", r"\1:s`", to_myst(text))


def to_portable(text: str, resolve: Callable[[str, str], str]) -> str:
    """Write out each role and label, as the text that `resolve(kind, target)` gives."""

    def span(match: re.Match[str]) -> str:
        kind, target = ROLES[match[1]], match[2]
        shown = escape(resolve(kind, target), quote=False)
        shown = re.sub(r"[*_$|`\\]", lambda m: f"&#{ord(m[0])};", shown)
        return f'<span data-{kind}="{target}">{shown}</span>'

    def tag(match: re.Match[str]) -> str:
        number = resolve("eq", match[1]).strip("()")
        return f"\n\\tag{{{number}}}\n$$ <!-- {match[1]} -->"

    return LABELLED.sub(tag, ROLE.sub(span, to_myst(text)))
