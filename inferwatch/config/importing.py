"""Imports the class that a `[detectors.NAME]` table names, and says what is wrong if it cannot be used."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from detectors.settings import Settings
from detectors.window.instance import DetectorError, guarded
from inferwatch.config.errors import spelled
from streams.errors import InputError


@dataclass(frozen=True)
class Loader:
    """Imports a detector's class when it is called, so that commands which run no rules do not need the module."""

    name: str
    use: str
    # The config file, if there is one.
    path: Path | None
    # These are the options with which the class may be called, keyed by the table that gives them.
    options: Mapping[tuple[str, ...], Mapping[str, Any]]

    def __call__(self) -> type:
        try:
            found = self._find()
            _check_methods(found, self.use)
        except DetectorError as error:
            raise self._refusal(("detectors", self.name, "use"), str(error)) from None
        for table, options in self.options.items():
            if reason := _misfit(found, **options):
                raise self._refusal((*table, "options"), f"they do not fit {self.use}: {reason}")
        return found

    def _find(self) -> type:
        module_name, _, class_name = self.use.partition(":")
        with guarded(f"importing {module_name}"):
            try:
                self._make_findable(module_name.partition(".")[0])
                module = importlib.import_module(module_name)
            except ModuleNotFoundError as error:
                if not f"{module_name}.".startswith(f"{error.name}."):
                    raise  # It is one of the module's own imports that is missing.
                beside = ", or put it beside the config file" if self.path else ""
                raise DetectorError(
                    f"there is no module {module_name}; install it, or add its folder to PYTHONPATH{beside}"
                ) from None
            found = getattr(module, class_name, None)
        if found is None:
            raise DetectorError(f"the module {module_name} has no class {class_name}")
        if not isinstance(found, type):
            raise DetectorError(f"{self.use} is not a class")
        return found

    def _make_findable(self, package: str) -> None:
        """Adds the config's folder to the import path if needed. It goes last, so it hides no installed module."""
        if package in sys.modules:
            return
        importlib.invalidate_caches()  # The module may be newer than this process, as after a SIGHUP.
        folder = self.path and str(self.path.parent.absolute())
        if folder and not find_spec(package) and PathFinder.find_spec(package, [folder]):
            sys.path.append(folder)

    def _refusal(self, key: tuple[str, ...], reason: str) -> InputError:
        return InputError(f"{self.path or 'config'}: {spelled(key)}: {reason}")


def import_detectors(settings: Settings) -> None:
    """Imports the enabled detectors, and raises InputError if one cannot be used. Call it before running any rule."""
    for detector in settings.detectors:
        if detector.enabled:
            detector.load()


def _check_methods(found: type, use: str) -> None:
    if not callable(getattr(found, "judge", None)):
        raise DetectorError(f"{use} has no method judge(time, pods)")
    if hasattr(found, "get_state") != hasattr(found, "set_state"):
        raise DetectorError(f"{use} must have both get_state and set_state, or neither")


def _misfit(found: type, /, **options: Any) -> str | None:
    """Returns why the options do not fit the constructor's signature, or None. The constructor is not run."""
    try:
        signature = inspect.signature(found)
    except (TypeError, ValueError):  # A compiled class may not state its signature.
        return None
    try:
        signature.bind_partial(**options)  # A misspelt option also shows as a missing one, and is the better clue.
        signature.bind(**options)
    except TypeError as error:
        return str(error)
    return None
