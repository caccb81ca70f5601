"""Which certificates a scrape trusts, and which name it checks them against."""

import asyncio
import hashlib
import ssl
from dataclasses import replace

import pytest
import trustme
from cryptography import x509

from streams import credentials
from streams.scraping.fetch import Fetcher
from streams.scraping.targets import Target, TargetAuth, parse_url
from tests.processes import PATIENCE_SECONDS
from tests.servers import serving


@pytest.fixture
def authority():
    credentials._context_for.cache_clear()
    yield trustme.CA(organization_name="a", organization_unit_name="b")
    credentials._context_for.cache_clear()


def serving_as(authority, name="127.0.0.1", answer=lambda _: "hello"):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    return serving(answer, tls)


def target(address, **auth):
    return Target("a", parse_url(f"https://{address}"), {}, TargetAuth(**auth))


def fetch(target):
    async def once():
        async with Fetcher(PATIENCE_SECONDS) as fetcher:
            return await fetcher.fetch(target)

    return asyncio.run(once())


def write_to_folder(authority, folder):
    """OpenSSL finds a certificate by the hash of its subject, taken without the two bytes that open the sequence."""
    subject = x509.load_pem_x509_certificate(authority.cert_pem.bytes()).subject
    digest = hashlib.sha1(subject.public_bytes()[2:], usedforsecurity=False).digest()
    authority.cert_pem.write_to_path(folder / f"{digest[3::-1].hex()}.0")


def test_a_ca_files_path_need_not_be_ascii(authority, tmp_path):
    authority.cert_pem.write_to_path(ca_file := tmp_path / "autorité.pem")
    with serving_as(authority) as address:
        assert fetch(target(address, ca_file=ca_file)) == "hello"


def test_the_last_valid_ca_file_stays_in_use_even_before_the_first_connection(authority, tmp_path):
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    with serving_as(authority) as address, serving_as(trustme.CA()) as stranger:
        trusted, untrusted = target(address, ca_file=ca_file), target(stranger, ca_file=ca_file)
        trusted.auth.ssl_context()
        ca_file.write_bytes(b"")
        assert fetch(trusted) == "hello"
        assert "certificate was refused" in fetch(untrusted).detail


@pytest.mark.parametrize("is_listed", [True, False], ids=["in a list", "by default"])
def test_the_systems_folder_is_trusted_beside_its_file(is_listed, authority, tmp_path, monkeypatch):
    write_to_folder(authority, tmp_path)
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(other))
    monkeypatch.setenv("SSL_CERT_DIR", f"{tmp_path / 'absent'}:{tmp_path}")
    if not is_listed:
        monkeypatch.delenv("SSL_CERT_DIR")
        paths = ssl.get_default_verify_paths()._replace(capath=str(tmp_path))
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    with serving_as(authority) as address:
        assert fetch(target(address)) == "hello"
        assert "certificate was refused" in fetch(target(address, ca_file=other)).detail


def test_an_unreadable_system_bundle_is_not_blamed_on_the_target(authority, tmp_path, monkeypatch):
    (bundle := tmp_path / "empty.pem").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    with serving_as(authority) as address:
        assert "cannot read its CA certificates" in fetch(target(address)).detail


@pytest.mark.parametrize("host", ["127.0.0.1", "chat.localhost"])
def test_a_target_found_by_name_may_redirect_to_its_name_or_its_address(host, authority, tmp_path):
    def answer(request):
        if request.path == "/moved":
            return request.headers["Host"].partition(":")[0]
        return request.reply(307, Location=f"https://{host}:{request.server.server_port}/moved")

    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    with serving_as(authority, "chat.localhost", answer) as address:
        assert fetch(replace(target(address, ca_file=ca_file), server_name="chat.localhost")) == "chat.localhost"
