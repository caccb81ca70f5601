"""Says in a line what is wrong with a config, and which key was probably meant."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from streams.redaction import quoted
from streams.spelling import closest, did_you_mean

Location = tuple[int | str, ...]

# A value is repeated only where a number, a switch or a choice belongs, and only if it looks like a try at one.
_SIMPLE_TYPES = ("bool_", "int_", "float_", "finite_", "greater_", "less_", "literal_")
_SIMPLE_VALUE = re.compile(r"[A-Za-z_-]{0,16}|[-+.\de]{1,12} ?[a-z%]{0,3}")
# A validator's message begins with the value that it refuses, if it names it.
_REFUSED_VALUE = re.compile(r"""^(['"])((?:(?!\1)[^\\]|\\.)*+)\1""")
_EXPECTED = {
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "list_type": "should be a list",
    "missing": "is missing",
}


def explain(error: ValidationError, root: type[BaseModel], file: str, sources: Mapping[tuple[str, ...], str]) -> str:
    problems = error.errors(include_url=False)
    # A misspelt key also shows as a missing one, and the spelling is the better clue.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    location, given = problem["loc"], problem.get("input")
    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
    if problem["type"] == "extra_forbidden":
        return f"{file}: unknown key {spelled(location)}; {_suggestion(root, location)}{more}"
    source = next((name for key, name in sources.items() if location[: len(key)] == key), None)
    place = source or f"{file}: {spelled(location)}"
    if problem["type"] == "value_error":
        reason = problem["msg"].removeprefix("Value error, ")
        return f"{place}: {_REFUSED_VALUE.sub(lambda match: quoted(match[2]), reason)}{more}"
    expected = _EXPECTED.get(problem["type"]) or re.sub(r"^(Input|String|List) ", "", problem["msg"])
    if problem["type"] == "list_type" and location[-1] == "targets":
        expected = "should be a list of tables, each headed [[targets]]"
    if (
        problem["type"].startswith(_SIMPLE_TYPES)
        and isinstance(given, str | int | float)
        and _SIMPLE_VALUE.fullmatch(str(given))
    ):
        expected += f", not {json.dumps(given)}"
    return f"{place} {expected}{more}"


def spelled(location: Location) -> str:
    """Returns a key as it is written in the config file."""
    text = ""
    for step in (step for step in location if step != "[key]"):
        if isinstance(step, int):
            text += f"[{step + 1}]"
        else:
            text += "." + (step if re.fullmatch(r"[\w-]+", step, re.A) else json.dumps(step))
    return text.removeprefix(".")


def _suggestion(root: type[BaseModel], location: Location) -> str:
    table, is_container = root, False
    for step in location[:-1]:
        if not is_container:
            annotation = _fields_of(table)[str(step)].annotation
            table = _table_in(annotation) or table
            is_container = getattr(annotation, "__origin__", None) in (list, dict)
        else:
            is_container = False
    wrong, keys = str(location[-1]).lower().replace("-", "_"), list(_fields_of(table))
    close = closest(wrong, keys, 0.7) or next((key for key in keys if len(wrong) > 3 and wrong in key), None)
    # Inside a rule's table, another rule's key or a loose likeness only misleads.
    if not close and not {"rules", "thresholds", "detectors"} & {*location[:-2]}:
        if location[0] == "rules" and f"models.rules.{wrong}.options" in _all_keys(root):
            return f"a detector is set under detectors.{wrong}"
        if location[0] == "rules" and f"models.rules.{wrong}" in _all_keys(root):
            return f"a threshold is set under thresholds.{wrong}"
        close = next((path for path in _all_keys(root) if path.endswith(f".{wrong}")), None)
        close = close or closest(wrong, keys, 0.5)
    return did_you_mean(close) or f"the keys here are {', '.join(keys)}"


def _fields_of(table: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in table.model_fields.items()}


def _table_in(annotation: Any) -> type[BaseModel] | None:
    candidates = (annotation, *get_args(annotation))
    return next((c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel)), None)


def _all_keys(table: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in _fields_of(table).items():
        yield prefix + name
        if inner := _table_in(field.annotation):
            yield from _all_keys(inner, f"{prefix}{name}.")
