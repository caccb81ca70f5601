"""Discovers the pods of one namespace by listing them once and then watching for changes."""

import asyncio
import os
from collections.abc import Collection
from typing import Any

import aiohttp
import orjson
from kubernetes_asyncio.client import CoreV1Api

from streams.backoff import Backoff
from streams.discovery import pods
from streams.discovery.kubernetes_access import Access, current_access, open_access
from streams.discovery.launch import Json
from streams.discovery.settings import ALL_NAMESPACES, KubernetesSettings
from streams.discovery.source import MAX_TARGETS, SourceSettings, TargetSource
from streams.errors import InputError
from streams.scraping.targets import Target

PAGE_PODS = 200
_REQUEST_SECONDS = 30
# The server ends each watch after this long. A watch that lasts longer is on a connection that has died silently.
WATCH_SECONDS = 60
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.5, 10
_LIST_ATTEMPTS = 3


class _ExpiredError(Exception):
    """The server no longer has the version that was asked for."""


async def kubernetes_sources(settings: KubernetesSettings, common: SourceSettings) -> list[TargetSource]:
    access = await open_access(settings)
    await access.client.close()
    namespaces = [ALL_NAMESPACES] if ALL_NAMESPACES in settings.namespaces else settings.namespaces
    return [
        KubernetesSource(settings, access.server, namespace, common)
        for namespace in dict.fromkeys(namespaces or [access.own_namespace])
    ]


class KubernetesSource(TargetSource):
    def __init__(self, settings: KubernetesSettings, server: str, namespace: str, common: SourceSettings) -> None:
        self._place = "all namespaces" if namespace == ALL_NAMESPACES else f"namespace {namespace}"
        which = f"pods with {settings.selector}" if settings.selector else "llm-d and KServe pods"
        super().__init__(f"{which} in {self._place}", common, "kubernetes", server, namespace, settings.selector)
        self._settings, self._server, self._namespace = settings, server, namespace
        self._access: Access | None = None
        self._has_failed = False
        self._pods: dict[tuple[str, str], Target] = {}
        self._version: str | None = None

    @property
    def targets(self) -> Collection[Target]:
        return self._pods.values()

    async def start(self) -> None:
        try:
            await self._list()
            (await self._open_watch()).close()  # A role may allow list but not watch.
        except _ExpiredError:
            self._version = None
        except Exception as error:
            raise InputError(f"cannot discover {self.name}: {self._explain(error)}") from None

    async def follow(self) -> None:
        backoff = Backoff(_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, jitter=True)
        while True:
            try:
                if self._version is None:
                    await self._list()
                await self._watch()
                backoff.reset()
            except _ExpiredError:
                self._version = None
                backoff.reset()
            except Exception as error:
                # The next attempt reloads the credentials and lists again, since either could have been at fault.
                self.failure, self._version = self._explain(error), None
                self._has_failed = True
            await asyncio.sleep(backoff.next_seconds())

    async def close(self) -> None:
        access, self._access = self._access, None
        if access:
            await access.client.close()

    async def _list(self) -> None:
        for _ in range(_LIST_ATTEMPTS):
            try:
                self._pods, self._version = await self._read_pages()
                return
            except _ExpiredError:
                continue
        raise InputError("the list expires before its last page is read")

    async def _read_pages(self) -> tuple[dict[tuple[str, str], Target], str]:
        found: dict[tuple[str, str], Target] = {}
        rest: dict[str, str] = {}
        while True:
            async with await self._request(_REQUEST_SECONDS, limit=PAGE_PODS, **rest) as response:
                page = orjson.loads(await response.read())
            for pod in page.get("items") or ():
                self._apply(found, pod)
            if not (token := page["metadata"].get("continue")):
                return found, page["metadata"]["resourceVersion"]
            rest = {"_continue": token}

    async def _open_watch(self) -> aiohttp.ClientResponse:
        return await self._request(
            WATCH_SECONDS + _REQUEST_SECONDS,
            watch=True,
            resource_version=self._version,
            allow_watch_bookmarks=True,
            timeout_seconds=WATCH_SECONDS,
        )

    async def _watch(self) -> None:
        async with await self._open_watch() as response:
            self.failure = None
            async for line in response.content:
                event = orjson.loads(line)
                kind, pod = event["type"], event["object"]
                if kind == "ERROR":
                    raise self._refusal(pod.get("code", 0), pod, "watch")
                if kind != "BOOKMARK":
                    self._apply(self._pods, pod, is_deleted=kind == "DELETED")
                self._version = pod["metadata"]["resourceVersion"]

    def _apply(self, targets: dict[tuple[str, str], Target], pod: Json, is_deleted: bool = False) -> None:
        metadata = pod["metadata"]
        key = metadata["namespace"], metadata["name"]
        if (
            is_deleted
            or not pods.is_expected(pod)
            or not (self._settings.selector or pods.looks_like_model_server(pod))
        ):
            targets.pop(key, None)
            return
        if key not in targets and len(targets) >= MAX_TARGETS:
            raise InputError(f"over {MAX_TARGETS} pods match; narrow the selector")
        where, is_terminating = pods.url_of(pod, self._settings.port), bool(metadata.get("deletionTimestamp"))
        labels, state, more_ports = pods.labels_of(pod), pods.state_of(pod), pods.ranks_of(pod, self._settings.port)[1:]
        targets[key] = self._target(metadata["name"], where, labels, state, is_terminating, more_ports=more_ports)

    async def _request(self, wait_seconds: float, **options: Any) -> aiohttp.ClientResponse:
        self._access = await current_access(self._settings, self._access, self._has_failed)
        self._has_failed = False
        api: Any = CoreV1Api(self._access.client)
        # The response is read as plain JSON. The client's typed objects are slow to build, and reject values from newer
        # servers.
        options |= {
            "label_selector": self._settings.selector,
            "_preload_content": False,
            "_request_timeout": aiohttp.ClientTimeout(total=wait_seconds, connect=_REQUEST_SECONDS / 2),
        }
        response: aiohttp.ClientResponse = await (
            api.list_pod_for_all_namespaces(**options)
            if self._namespace == ALL_NAMESPACES
            else api.list_namespaced_pod(self._namespace, **options)
        )
        if response.status == 200:
            return response
        async with response:
            is_json = response.content_type == "application/json"
            status = orjson.loads(await response.read()) if is_json else {}
        raise self._refusal(response.status, status, "watch" if "watch" in options else "list")

    def _refusal(self, code: int, status: Json, verb: str) -> Exception:
        message = str(status.get("message", ""))[:250]
        if code == 410:
            return _ExpiredError()
        if code == 401:
            return InputError(f"{self._server} does not accept the credentials")
        if code == 403:
            role = "ClusterRole" if self._namespace == ALL_NAMESPACES else "Role"
            return InputError(
                f"this account may not {verb} pods in {self._place}; "
                f"bind it to a {role} with list and watch on pods ({message})"
            )
        if code == 400:
            return InputError(f"the selector is not valid ({message})")
        return InputError(f"{self._server} answers HTTP {code} {message}".strip())

    def _explain(self, error: Exception) -> str:
        """Says why a request failed. It never quotes a library's error text, which can contain a header."""
        if isinstance(error, InputError):
            return str(error)
        if isinstance(error, aiohttp.ClientSSLError):
            return f"the TLS handshake with {self._server} failed; check its certificate authority"
        if isinstance(error, aiohttp.ClientConnectorDNSError):
            return f"the host name of {self._server} does not resolve"
        if isinstance(error, aiohttp.ClientConnectorError):
            return f"cannot connect to {self._server}: {os.strerror(error.errno or 0).lower()}"
        if isinstance(error, TimeoutError):
            return f"{self._server} does not answer in time"
        return (
            f"the exchange with {self._server} broke off, or it is not a Kubernetes API server ({type(error).__name__})"
        )
