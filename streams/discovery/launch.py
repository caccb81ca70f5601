"""Reads a model server's flags from its container's command line.

The command is often a shell script, which is searched and never run. `safe_arguments` leaves out the flags that may be
secrets or that differ for every pod.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from detectors.samples import MAX_TEXT_LENGTH
from detectors.window.setting_values import HIDDEN

Json = dict[str, Any]

_COMMENT = re.compile(r"(?:^|\s)#.*")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_JOINS_RAY = re.compile(r"\bray\s+start\b[^\n]*--address\b")
_FLAG = re.compile(r"(--[a-z][a-z\d_.-]{0,60})(?:=(.*))?", re.S)
_SHORT_FLAGS = {"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size"}
_SECRET = re.compile(
    r"key|^--api?$|^--hf$|secret|pass|pwd|auth|cred|cert|salt|bearer|cookie|header|licen|\bpin\b|token(?!iz)"
)
_COUNTS_TOKENS = re.compile(r"\b(?:max|num)-(?:[a-z]+-)*?tokens\b|\btoken-threshold\b")
_OF_ONE_POD = re.compile(r"\b(?:ports?|host|ip|addr|address|url|endpoint|id|index|seed)\b|(?<!lora)-rank\b")
_NUMBER_OR_BOOLEAN = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]{1,6})?[kmg]?|true|false", re.I)
# These flags take one of a fixed set of words, so their values are safe to show.
_TAKES_A_WORD = re.compile(r".*-(?:dtype|quantization|backend|parser|policy|mode|load-format|runner|task)")
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,23}")
_SHELL_OPTION = re.compile(r"-[a-z]*c[a-z]*")
_SERVER = re.compile(r"serve|.*(?:api_server|launch_server|-server|-launcher)|dynamo\.\w+")
_OPERATORS = ";&|<>\n"
_MAX_SCRIPT_CHARS = 65_536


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


def safe_arguments(container: Json) -> str:
    """Returns words such as `--dtype=half --enforce-eager`. HIDDEN stands for a value, or alone for unknown flags."""
    words = _server_command(arguments_of(container))
    flags = dict(_flags_in(words or []))
    # A file or a variable may hold any other flag.
    is_whole = words is not None and "--config" not in flags and not _may_hide_flags(words)
    kept = sorted(flag if value is None else f"{flag}={value}" for flag, value in flags.items())
    text = " ".join(kept if is_whole else [*kept, HIDDEN])
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 1].rpartition(' ')[0]} {HIDDEN}"


def _server_command(arguments: list[str]) -> list[str] | None:
    """Returns the words of the server's command line, or None for a script that does not clearly start exactly one
    server.
    """
    script = next((text for option, text in pairwise(arguments) if _SHELL_OPTION.fullmatch(option) and " " in text), "")
    if not script:
        # A script in the image may pass any flag.
        return None if any(word.endswith(".sh") for word in arguments[:2]) else arguments
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", script[:_MAX_SCRIPT_CHARS])
    lexer = shlex.shlex(uncommented.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        commands = [list(words) for _, words in groupby(lexer, lambda word: bool(word) and not word.strip(_OPERATORS))]
    except ValueError:
        return None
    commands = [words[: words.index("#")] if "#" in words else words for words in commands]
    servers = [words for words in commands if any(map(_SERVER.fullmatch, words))]
    if len(servers) != 1 or len(script) > _MAX_SCRIPT_CHARS:
        return None
    # A substitution is another program's command line, whose flags are not the server's.
    return None if any(re.search(r"`|\$\(\w+$", word) for word in servers[0]) else servers[0]


def _flags_in(words: list[str]) -> Iterator[tuple[str, str | None]]:
    is_secret_next = False
    for word, following in pairwise([*words, "--"]):
        found = None if is_secret_next else _FLAG.fullmatch(_SHORT_FLAGS.get(word, word))
        is_secret_next = False
        if not found:
            continue
        flag, value = found[1].replace("_", "-"), found[2]
        if _SECRET.search(_COUNTS_TOKENS.sub("", flag)):
            is_secret_next = value is None
        elif not _OF_ONE_POD.search(flag):
            is_switch = value is None and re.match(r"-[-a-z]", following)
            yield flag, None if is_switch else _shown(flag, following if value is None else value)


def _shown(flag: str, value: str) -> str:
    is_safe = _NUMBER_OR_BOOLEAN.fullmatch(value) or (_TAKES_A_WORD.fullmatch(flag) and _WORD.fullmatch(value))
    return value if is_safe else HIDDEN


def _may_hide_flags(words: list[str]) -> bool:
    """Whether a variable or a whole command line stands where it is neither a flag's value nor the model's name."""
    loose = (word for before, word in pairwise(["", *words]) if before != "serve" and not before.startswith("-"))
    return any(word.startswith("$") or (" -" in word and not word.startswith("-")) for word in loose)
