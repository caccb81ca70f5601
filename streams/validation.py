"""Validation code shared by the settings classes and by the formats that pydantic or msgspec checks."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from streams.redaction import redacted

_FILE_SUFFIXES = (".pem", ".crt", ".key", ".txt", ".yaml", ".yml")


class Section(BaseModel):
    """A table of the config file. Field names are config keys, and so are public."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True, defer_build=True)


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    # Path's own methods raise an error that quotes the name if it is too long or begins with ~, so os.path is used.
    full = Path((info.context or {}).get("folder", "."), os.path.expanduser(path))
    if os.path.isfile(full):
        return full
    # A value that does not look like a path may be the secret itself, so it is not quoted.
    if path.suffix in _FILE_SUFFIXES or (path.parent.name and os.path.isdir(full.parent)):
        raise ValueError(f"there is no file {full}")
    raise ValueError("there is no file of that name; give the file's path, not its contents")


# The path of a file that must exist. A relative path is resolved against the config file's folder.
ExistingFile = Annotated[Path, Field(strict=False), AfterValidator(_existing_file)]


def first_problem(error: ValidationError) -> str:
    problem = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(step) for step in problem["loc"])
    return redacted(f"{place}: {problem['msg']}" if place else problem["msg"])


def misfit(error: Exception) -> str:
    """Formats a msgspec validation error in the same way as `first_problem` formats pydantic's."""
    problem, _, path = str(error).partition(" - at `")
    place = ".".join(re.findall(r"\w+", path))
    return redacted(f"{place}: {problem}" if place else problem)
