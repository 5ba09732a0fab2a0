"""Ed25519 keys as text, and the envelope that carries a signed record."""

import base64
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import encode
from cachesvc.store.blobs import Damaged

_SECRET, _PUBLIC = "cachesvc-secret-", "cachesvc-public-"
_PURPOSE = b"cachesvc shared entry 1\0"


class Untrusted(Exception):
    """The record is signed with a key that the user has not named."""


def generate() -> tuple[str, str]:
    """A signing key and its public key."""
    secret = _SECRET + Ed25519PrivateKey.generate().private_bytes_raw().hex()
    return secret, public_key_of(secret)


def public_key_of(secret: str) -> str:
    return _PUBLIC + _private(secret).public_key().public_bytes_raw().hex()


def check_trusted(keys: Collection[str]) -> None:
    if not keys:
        raise _bad_key("No key is trusted.", "Set CACHESVC_TRUSTED_KEYS or `trusted_keys`.")
    for number, key in enumerate(keys, 1):
        _raw(key, _PUBLIC, f"Trusted key {number}")


def sign(secret: str, record: Mapping[str, object], purpose: bytes = _PURPOSE) -> bytes:
    payload = encode(record)
    signature = base64.b64encode(_private(secret).sign(purpose + payload)).decode()
    return encode(
        {"signer": public_key_of(secret), "signature": signature, "record": payload.decode()}
    )


def verified(
    envelope: bytes, trusted: Collection[str] | None, purpose: bytes = _PURPOSE
) -> tuple[str, Any]:
    """The signer and the record. With None for `trusted`, any signer will do."""
    try:
        fields = json.loads(envelope)
        signer, payload = fields["signer"], fields["record"].encode()
        key = Ed25519PublicKey.from_public_bytes(_raw(signer, _PUBLIC, "The signer"))
        key.verify(base64.b64decode(fields["signature"]), purpose + payload)
        if trusted is not None and signer not in trusted:
            raise Untrusted(signer)
        return signer, json.loads(payload)
    except InvalidSignature:
        raise Damaged("an Entry does not match its signature") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, CachesvcError):
        raise Damaged("an Entry cannot be read") from None


def _private(secret: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(_raw(secret, _SECRET, "The signing key"))


def _raw(text: str, prefix: str, what: str) -> bytes:
    """Never quotes the text, which may be a secret in the wrong place."""
    if re.fullmatch(prefix + "[0-9a-f]{64}", text):
        return bytes.fromhex(text.removeprefix(prefix))
    message = f"{what} is not {prefix} followed by 64 hexadecimal digits."
    raise _bad_key(message, "`cachesvc keygen` prints a pair. Readers get only the public key.")


def _bad_key(message: str, hint: str) -> CachesvcError:
    return CachesvcError("bad_key", message, hint=hint, fixable=False)
