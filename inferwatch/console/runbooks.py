"""Splits the runbooks into one page for each rule. The file `runbooks.md` is a link to docs/runbooks.md."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup

OF_OWN_RULES = "your-own-rules"
_ABOUT_COMMANDS = "About the commands"
_LINK = re.compile(r"\[([^\]]+)\]\((#?)([^)\s]+)\)")


class Runbook(NamedTuple):
    title: str
    html: Markup
    markdown: str


@cache
def runbooks() -> dict[str, Runbook]:
    """Returns each runbook by the name of its rule. The introduction has the empty name.

    A reader arrives at a single runbook from a page, so each one ends with the section that explains the commands.
    """
    text = files("inferwatch.console").joinpath("runbooks.md").read_text(encoding="utf-8")
    parts = (each.partition("\n") for each in re.split(r"^## ", text.removeprefix("# "), flags=re.M))
    sections = {heading.strip("`"): body for heading, _, body in parts}
    footer = f"## {_ABOUT_COMMANDS}\n{sections.pop(_ABOUT_COMMANDS)}"
    names = ["", *(title.lower().replace(" ", "-") for title in list(sections)[1:])]
    markdown = MarkdownIt("commonmark", {"html": False})
    return {
        name: Runbook(title, Markup(markdown.render(_LINK.sub(_served_link, page))), _LINK.sub(r"\1", page))
        for name, (title, body) in zip(names, sections.items(), strict=True)
        for page in [f"{body.rstrip()}\n\n{footer}"]
    }


def _served_link(link: re.Match[str]) -> str:
    """Points a link at another runbook's page. A link to the rest of the manual, which is not served, becomes text."""
    return f"[{link[1]}](./{link[3]})" if link[2] else link[1]
