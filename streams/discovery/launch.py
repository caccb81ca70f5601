"""Reads a container's command line. That is often a shell script, which is searched and never run."""

import re
from typing import Any

Json = dict[str, Any]

_COMMENT = re.compile(r"(?:^|\s)#.*")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_JOINS_RAY = re.compile(r"\bray\s+start\b[^\n]*--address\b")


def arguments_of(container: Json) -> list[str]:
    return [*(container.get("command") or ()), *(container.get("args") or ())]


def script_of(container: Json) -> str:
    """Returns the command line without comments, and with the variables that the manifest sets filled in."""
    stated = {each["name"]: each["value"] for each in container.get("env") or () if each.get("value")}
    script = " ".join(_COMMENT.sub("", argument) for argument in arguments_of(container)).replace("\\\n", " ")
    # Each variable is filled in only once, which bounds the length.
    return _VARIABLE.sub(lambda match: stated.pop(match[1], match[0]), script)


def has_flag(script: str, flag: str) -> bool:
    return re.search(rf"(?<![\w-]){flag}(?![\w-])", script) is not None


def number_after(container: Json, flag: str) -> int | None:
    """Returns a flag's numeric value, whether it is given directly or as a variable that the manifest sets."""
    stated = {each["name"]: each.get("value") or "" for each in container.get("env") or ()}
    given = re.search(rf"(?<![\w-]){flag}[\s=]+[\"']?(\$?[({{]?\w+)", script_of(container))
    variable = given and _VARIABLE.match(given[1])
    text = stated.get(variable[1], "") if variable else given[1] if given else ""
    return int(text) if re.fullmatch(r"[0-9]{1,5}", text) else None


def only_joins_ray(script: str) -> bool:
    return _JOINS_RAY.search(script) is not None and not has_flag(script, "--head")
