"""Credentials for the API server, from the pod's service account or a kubeconfig."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

from kubernetes_asyncio.client import ApiClient, Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config, load_kube_config
from kubernetes_asyncio.config.kube_config import KubeConfigMerger

from streams.credentials import FileVersions, versions_of
from streams.discovery.settings import KubernetesSettings
from streams.errors import InputError, describe_os_error

ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LOGIN_SECONDS = 60
_LONGEST_PATH_CHARS = 255  # A longer value is more likely a kubeconfig in base64, tokens included.


class Access(NamedTuple):
    client: ApiClient
    server: str
    own_namespace: str
    # The files that the credentials came from. The library rereads a service account's token by itself.
    files: list[str]
    versions: FileVersions


async def current_access(settings: KubernetesSettings, held: Access | None, has_failed: bool) -> Access:
    """Returns the client to use.

    It is replaced after a failure or a renewal of its files, unless they are half written.
    """
    if held is None:
        return await open_access(settings)
    is_renewed = versions_of(held.files) != held.versions
    if not (is_renewed or has_failed):
        return held
    try:
        access = await open_access(settings)
    except InputError:
        if is_renewed:
            return held
        raise
    await held.client.close()
    return access


async def open_access(settings: KubernetesSettings) -> Access:
    """Reads the credentials anew, so that a second call renews what has expired."""
    kubeconfig = str(settings.kubeconfig or os.environ.get("KUBECONFIG", ""))
    is_in_cluster = not kubeconfig and not settings.context and "KUBERNETES_SERVICE_HOST" in os.environ
    configuration = Configuration()
    if is_in_cluster:
        namespace, files = _load_account(configuration), list[str]()
    else:
        paths = kubeconfig or "~/.kube/config"
        namespace = await _load_kubeconfig(configuration, paths, settings.context)
        files = [os.path.expanduser(path) for path in paths.split(os.pathsep)]  # noqa: ASYNC240
    files += filter(None, (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file))
    server, versions = str(configuration.host).rpartition("@")[2], versions_of(files)
    # Python 3.13 refuses the certificates of many older clusters, which kubectl accepts.
    configuration.disable_strict_ssl_verification = True
    try:
        return Access(ApiClient(configuration), server, namespace, files, versions)
    except OSError as error:
        raise InputError(f"cannot read the certificates for Kubernetes: {describe_os_error(error)}") from None


def _load_account(configuration: Configuration) -> str:
    token, ca = str(ACCOUNT_FOLDER / "token"), str(ACCOUNT_FOLDER / "ca.crt")
    try:
        load_incluster_config(configuration, token_filename=token, cert_filename=ca)
        return (ACCOUNT_FOLDER / "namespace").read_text().strip()
    except (ConfigException, OSError):
        raise InputError(
            f"this pod has no service account in {ACCOUNT_FOLDER}: check automountServiceAccountToken"
        ) from None


async def _load_kubeconfig(configuration: Configuration, paths: str, context: str | None) -> str:
    if not any(os.path.isfile(os.path.expanduser(path)) for path in paths.split(os.pathsep)):  # noqa: ASYNC240
        if "\n" in paths or paths.startswith("{") or max(map(len, paths.split(os.pathsep))) > _LONGEST_PATH_CHARS:
            raise InputError("KUBECONFIG must be the path of a kubeconfig, not its contents")
        raise InputError(f"no credentials for Kubernetes: this is not a pod, and there is no kubeconfig at {paths}")
    # The library's own messages can quote the whole file, tokens included, so none is passed on.
    try:
        files = KubeConfigMerger(paths).config_files.values()
        # With several files, kubectl uses the first file's current context, but the library would use the last.
        context = context or next((file["current-context"] for file in files if file.get("current-context")), None)
        contexts = [each["name"] for file in files for each in file.get("contexts") or ()]
    except Exception as error:
        reason = describe_os_error(error) if isinstance(error, OSError) else "it is not a valid kubeconfig"
        raise InputError(f"cannot read {paths}: {reason}") from None
    if context not in contexts:
        missing = f"context {context}" if context else "current context"
        raise InputError(f"{paths} has no {missing}; set discovery.kubernetes.context to one of {contexts[:10]}")
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            loader = await load_kube_config(paths, context, configuration, persist_config=False)
        return str((loader.current_context or {})["context"].get("namespace") or "default")
    except Exception:
        raise InputError(
            f"cannot get credentials from the context {context} of {paths}: a file that it names is missing, "
            f"or its login plugin failed; `kubectl --context {context} get pods` says which"
        ) from None
