"""A device is an Ed25519 key. Its id is a hash of the public half, so an id cannot be borrowed."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import ssl
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ..errors import Unavailable
from ..formats import stored

# Certificates are pinned and never expire, so a wrong clock cannot break a link.
_VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
_VALID_UNTIL = datetime(9999, 12, 31, tzinfo=UTC)


class Identity:
    """The key in a file, and beside it the self-signed certificate that TLS shows."""

    def __init__(self, path: Path) -> None:
        """Read the file, or make it if there is none."""
        self.path = path
        try:
            if not path.exists():
                _create(path)
            pem = path.read_bytes()
            key = serialization.load_pem_private_key(pem, password=None)
            self.certificate = x509.load_pem_x509_certificate(pem).public_bytes(
                serialization.Encoding.DER
            )
            if not isinstance(key, Ed25519PrivateKey):
                raise ValueError("not an Ed25519 key")
            self._key = key
            self.public_key = key.public_key().public_bytes_raw()
            self.id = device_id(self.public_key)
            if certificate_id(self.certificate) != self.id:
                raise ValueError("the certificate is for another key")
        except OSError as error:
            raise Unavailable(
                "cannot_read", f"{path}: {error.strerror}; check its owner and permissions"
            ) from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise Unavailable(
                "damaged_file",
                f"{path} is not a Strix key; restore it, or move it away and pair again",
            ) from None

    def sign(self, purpose: str, message: bytes) -> bytes:
        """A signature that is good for this one `purpose`."""
        return self._key.sign(_labelled(purpose, message))

    def tls_context(self, *, server: bool) -> ssl.SSLContext:
        """TLS 1.3 that shows this identity, and trusts nobody yet."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        if server:
            context.num_tickets = 0
        context.load_cert_chain(self.path)
        return context


def device_id(public_key: bytes) -> str:
    return base64.b32encode(hashlib.sha256(public_key).digest())[:26].decode().lower()


def certificate_id(der: bytes) -> str | None:
    """The id of the key in a certificate, or None if it is no device's."""
    try:
        key = x509.load_der_x509_certificate(der).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        return None
    return device_id(key.public_bytes_raw()) if isinstance(key, Ed25519PublicKey) else None


def is_signed(public_key: bytes, purpose: str, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(
            signature, _labelled(purpose, message)
        )
    except (InvalidSignature, ValueError):
        return False
    return True


def _labelled(purpose: str, message: bytes) -> bytes:
    return f"strix {purpose}\0".encode() + message


def _create(path: Path) -> None:
    key = Ed25519PrivateKey.generate()
    common_name = device_id(key.public_key().public_bytes_raw())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, _VALID_FROM, _VALID_UNTIL
    ).sign(key, None)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    stored.write_file(draft, pem + certificate.public_bytes(serialization.Encoding.PEM))
    try:
        # Unlike a rename, a link fails if another process has just made the key.
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink()
