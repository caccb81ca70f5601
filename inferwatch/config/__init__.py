"""The config file: its tables, how it is loaded, and how its mistakes are explained."""

from inferwatch.config.importing import import_detectors
from inferwatch.config.loading import Config, ConfigFile, load_config

__all__ = ["Config", "ConfigFile", "import_detectors", "load_config"]
