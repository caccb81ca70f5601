"""A throwaway certificate authority for 127.0.0.1."""

from pathlib import Path
from typing import NamedTuple

import trustme
from cryptography.hazmat.primitives import serialization


class Certificates(NamedTuple):
    ca: Path
    # Each holds a key and its certificate.
    server: Path
    client: Path


def create_certificates(folder):
    authority, files = (
        trustme.CA(),
        Certificates(*(folder / f"{name}.pem" for name in Certificates._fields)),
    )
    authority.cert_pem.write_to_path(files.ca)
    for file in (files.server, files.client):
        file.write_bytes(b"".join(issue(authority, file.stem)))
    return files


def issue(authority, name):
    """A key and its certificate."""
    issued = authority.issue_cert("127.0.0.1", common_name=name)
    # Kafka reads a key only as PKCS #8.
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key, issued.cert_chain_pems[0].bytes()
