"""Reads a TOML file, within limits."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import webencodings

from streams.documents import MAX_DEPTH, TOO_DEEP, TOO_LONG, check_shape
from streams.errors import InputError, describe_os_error

_MAX_FILE_BYTES = 8 * 2**20  # Some 40,000 targets with their labels.
# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{MAX_DEPTH}}}", re.M)


def read_toml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _parse(file.read(_MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(f"cannot read {path}: {describe_os_error(error)}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}): save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except ValueError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def as_document(value: object, depth: int = 0) -> Any:
    """Copies a mapping, converting its values to the types that a TOML file would give."""
    if depth > MAX_DEPTH:
        raise InputError(f"cannot read the config: {TOO_DEEP}")
    if isinstance(value, Mapping):
        return {str(key): as_document(each, depth + 1) for key, each in value.items()}
    return [as_document(each, depth + 1) for each in value] if isinstance(value, list | tuple) else value


def _parse(content: bytes) -> dict[str, Any]:
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"it is over {_MAX_FILE_BYTES >> 20} MiB")
    text, _ = webencodings.decode(content, "utf-8", "strict")
    if _DEEP_KEY.search(text):
        raise ValueError(TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # int() raises this for a huge number, and tomllib does not catch it.
        raise ValueError(TOO_LONG) from None
    check_shape(document)
    return document
