"""Each HTTP client against a server that demands a certificate, while the client's files are renewed."""

import asyncio
import json
import ssl
from contextlib import AsyncExitStack

import pytest
import trustme
import uvloop

from detectors.samples import Probe
from streams.discovery.kubernetes import kubernetes_sources
from streams.discovery.settings import KubernetesSettings
from streams.discovery.source import SourceSettings
from streams.errors import InputError
from streams.http_client import create_session
from streams.kafka.settings import KafkaSettings
from streams.kafka.token_endpoint import request_grant
from streams.notify.settings import NotifierSettings
from streams.notify.transport import Post, send
from streams.notify.webhook import Webhook
from streams.prometheus.client import Client
from streams.prometheus.settings import PrometheusSettings
from streams.scraping.fetch import Fetcher
from streams.scraping.probe_request import send_probe
from streams.scraping.probe_routes import Route
from streams.scraping.targets import ProbeSettings, Target, TargetAuth, parse_url
from tests.certificates import issue
from tests.processes import PATIENCE_SECONDS
from tests.servers import serving

# What Prometheus, a model server, Kubernetes and a token endpoint would each be content with.
ANSWER = {"status": "success", "data": {"result": [1, "1"]}, "metadata": {"resourceVersion": "1"}, "access_token": "t"}


class Files:
    """A mounted secret. Kubernetes renews one by pointing `..data` at a new folder."""

    def __init__(self, folder, is_swapped):
        self._folder, self._is_swapped, self._contents, self._version = folder, is_swapped, {}, 0
        self.keys = {name: folder / name for name in ("ca_file", "cert_file", "key_file")}
        for name, path in self.keys.items() if is_swapped else ():
            path.symlink_to(f"..data/{name}")

    def write(self, **contents):
        self._contents |= contents
        self._version += 1
        folder = self._folder / f"..{self._version}" if self._is_swapped else self._folder
        folder.mkdir(exist_ok=True)
        for name, content in (self._contents if self._is_swapped else contents).items():
            (folder / name).write_bytes(content)
        if self._is_swapped:
            (self._folder / "..next").symlink_to(folder.name)
            (self._folder / "..next").replace(self._folder / "..data")


async def scraper(url, keys, stack):
    fetcher = await stack.enter_async_context(Fetcher(PATIENCE_SECONDS))
    target = Target("a", parse_url(url), {}, TargetAuth(**keys))
    return lambda: fetcher.fetch(target)


async def prober(url, keys, _):
    target = Target("a", parse_url(url), {}, TargetAuth(**keys))
    routes = [Route(target.url, {}, None)]
    return lambda: send_probe(Probe("chat", "0", 0), target, routes, ProbeSettings(), PATIENCE_SECONDS)


async def prometheus(url, keys, _):
    client = Client(PrometheusSettings(url=url, auth=TargetAuth(**keys)))
    return lambda: asyncio.to_thread(client.now_ms)


async def notifier(url, keys, stack):
    receiver = Webhook("a", NotifierSettings(kind="webhook", url=url, secret="whsec_" + "A" * 32, **keys))
    session = await stack.enter_async_context(create_session())
    return lambda: send(session, Post(receiver.url(), b"{}", {}), receiver.tls, lambda: True)


async def kubernetes(url, keys, stack):
    cluster = {"server": url, "certificate-authority": str(keys["ca_file"])}
    user = {"client-certificate": str(keys["cert_file"]), "client-key": str(keys["key_file"])}
    content = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    }
    (kubeconfig := keys["ca_file"].with_name("kubeconfig")).write_text(json.dumps(content))
    common = SourceSettings(TargetAuth(), {}, "a")
    (source,) = await kubernetes_sources(KubernetesSettings(kubeconfig=kubeconfig), common)
    stack.push_async_callback(source.close)
    return source.start


def server_context(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.mark.parametrize("is_swapped", [True, False], ids=["by a symbolic link", "in place"])
@pytest.mark.parametrize("connect", [scraper, prober, prometheus, notifier, kubernetes])
def test_a_client_takes_up_renewed_files_and_outlasts_a_half_renewed_pair(connect, is_swapped, tmp_path):
    old_ca, new_ca, files, names = trustme.CA(), trustme.CA(), Files(tmp_path, is_swapped), []
    (old_key, old_cert), (new_key, new_cert) = issue(old_ca, "old"), issue(old_ca, "new")
    files.write(ca_file=old_ca.cert_pem.bytes(), cert_file=old_cert, key_file=old_key)
    tls = server_context(old_ca)
    old_ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED

    def answer(request):
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        names.append(dict(pair for (pair,) in request.connection.getpeercert()["subject"])["commonName"])
        request.protocol_version = "HTTP/1.1"
        request.reply(200, json.dumps(ANSWER), Connection="keep-alive")

    async def story(url):
        async with AsyncExitStack() as stack:
            ask = await connect(url, files.keys, stack)

            async def names_after(**contents):
                names.clear()
                files.write(**contents)
                await ask()
                return set(names)

            assert await names_after() == {"old"}
            assert await names_after(cert_file=b"") == {"old"}
            assert await names_after(cert_file=new_cert) == {"old"}
            assert await names_after(key_file=new_key) == {"new"}
            new_ca.issue_cert("127.0.0.1").configure_cert(tls)
            assert await names_after(ca_file=new_ca.cert_pem.bytes()) == {"new"}

    with serving(answer, tls) as address:
        uvloop.run(story(f"https://{address}"))


def test_the_token_endpoints_authority_can_be_renewed(tmp_path):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    trustme.CA().cert_pem.write_to_path(ca_file)

    def answer(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        return json.dumps(ANSWER)

    with serving(answer, server_context(authority)) as address:
        login = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER", "token_url": f"https://{address}"}
        settings = KafkaSettings(ca_file=ca_file, **login)
        with pytest.raises(InputError, match="was refused"):
            request_grant(settings)
        authority.cert_pem.write_to_path(ca_file)
        assert request_grant(settings).token == "t"
