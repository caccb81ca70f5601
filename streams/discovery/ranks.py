"""Finds the ports of a server whose data-parallel ranks each have their own port."""

import re

from streams.discovery import launch
from streams.discovery.launch import Json
from streams.parsing.ports import MAX_PORTS

# This matches port names such as rank0, dp-rank-1 and modelserver-2.
_RANK_PORT = re.compile(r"(?:.*rank|dp|modelserver|vllm)-?\d+")
_ACTIVE_PORTS = ("llm-d.ai/active-ports", "inference.networking.k8s.io/active-ports")
_MULTI_PORT_FLAG = "--data-parallel-multi-port-external-lb"
_SUPERVISOR_FLAG = "--data-parallel-supervisor-port"
_HIGHEST_PORT = 65_535


def rank_ports(server: Json, annotations: dict[str, str], usual: int) -> list[int]:
    """Returns the ranks' ports in order, or an empty list. `usual` is the port to scrape if there were only one."""
    declared = {each["containerPort"]: each.get("name") or "" for each in server.get("ports") or ()}
    named = sorted(number for number, name in declared.items() if _RANK_PORT.fullmatch(name))
    if named and usual == named[0] - 1:
        named.insert(0, usual)  # The first rank's port keeps its usual name.
    active = _active_ports(annotations)
    if active and (set(active) <= set(named) if named else usual in active):
        ports = active
    elif named:
        # A manifest may declare more ports than it has ranks. Behind a sidecar, the active ones are the sidecar's.
        ports = named[: len(active) or None]
    elif launch.has_flag(launch.script_of(server), _MULTI_PORT_FLAG):
        ports = _by_flags(server, set(declared), usual, len(active))
    else:
        ports = list(range(usual, usual + len(active))) if len(active) > 1 else []
    return [port for port in ports[:MAX_PORTS] if 0 < port <= _HIGHEST_PORT]


def _active_ports(annotations: dict[str, str]) -> list[int]:
    listed = next(filter(None, map(annotations.get, _ACTIVE_PORTS)), "").replace(" ", "").split(",")
    return sorted({int(text) for text in listed if re.fullmatch(r"[0-9]{1,5}", text)})


def _by_flags(server: Json, declared: set[int], usual: int, active_count: int) -> list[int]:
    """Derives the ranks' ports from vLLM's flags. vLLM counts up from its own port."""
    first = launch.number_after(server, "--port") or usual
    count = active_count or launch.number_after(server, "--data-parallel-size-local")
    if not count:
        serving = declared - {launch.number_after(server, _SUPERVISOR_FLAG)}
        count = next(offset for offset in range(1, len(serving) + 2) if first + offset not in serving)
    return list(range(first, first + min(count, MAX_PORTS)))
