"""`inferwatch mcp` serves read-only tools to an assistant."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from pydantic import SecretStr

from inferwatch.assistants.tools import Tools
from inferwatch.cli.commands.console import replayed_store
from inferwatch.cli.console_client import ConsoleClient
from inferwatch.config import load_config
from inferwatch.config.links import ConsoleSettings
from inferwatch.console.server import Listener, serving
from inferwatch.replaying.session import Selection
from streams.errors import InputError
from streams.telemetry import Telemetry


def run(files: Sequence[Path], url: str | None, config_path: Path | None, **flags: object) -> None:
    if find_spec("mcp") is None:
        raise InputError('this command needs the extra `mcp`; in a clone, install it with: pip install ".[mcp]"')
    if files and url:
        raise InputError("give either files, or --console")
    if Path("-") in files:
        raise InputError("standard input carries the assistant's requests, so give the recording as a file")
    from inferwatch.assistants.server import serve

    config = load_config(config_path, **flags)
    with ExitStack() as stack:
        if files:
            # Files get a private console, so the tools always use the API. Only this process knows its token.
            settings = ConsoleSettings(token=SecretStr(secrets.token_hex(16)))
            store, listener = replayed_store(files, Selection(), config, Telemetry()), Listener("0", settings)
            stack.enter_context(serving(listener, store))
            client = ConsoleClient(settings, listener.own_url)
        else:
            client = ConsoleClient(config.console, url or config.console.url or "8080")
        serve(Tools(partial(client.ask, "GET")))
