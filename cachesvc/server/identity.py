"""Tell who sent a request, from an API token or an OAuth access token."""

import asyncio
import logging

import jwt

from cachesvc.model.request import ROLES
from cachesvc.server.config import Config
from cachesvc.server.oauth import Forbidden, is_audience, scope_of
from cachesvc.server.tokens import OAUTH, PREFIX, Grant, Tokens, User

# No HMAC: the issuer's public key must never serve as a shared secret.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA")
_LEEWAY_SECONDS = 5  # a choice: clocks that NTP keeps differ by much less
_KEYS_SECONDS = 5  # a choice: a request waits this long for an issuer that is down
_LONGEST_TOKEN = 16_384  # a choice, twice the header line that nginx passes by default
_SCOPES: dict[Grant, str] = {
    "cache-writer": "cachesvc:cache-writer",
    "metrics": "cachesvc:metrics",
    "team": scope_of("admin"),
}


class Identities:
    """Nothing is remembered between calls, so revoking works at once."""

    def __init__(self, tokens: Tokens, config: Config) -> None:
        oauth = config.oauth
        self._tokens, self._config, self._oauth = tokens, config, oauth
        self._keys = jwt.PyJWKClient(oauth.jwks_url, timeout=_KEYS_SECONDS) if oauth else None

    async def user_of(self, authorization: str) -> User | None:
        """Raises Forbidden for a good JWT that has the scope of no role."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or len(token) > _LONGEST_TOKEN:
            return None
        return self._tokens.user_of(token) if token.startswith(PREFIX) else await self._of(token)

    async def _of(self, token: str) -> User | None:
        if not (self._oauth and self._keys):
            return None
        try:
            claims = jwt.decode(
                token,
                await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token),
                _ALGORITHMS,
                {"require": ["exp", "sub"], "verify_aud": False},
                issuer=self._oauth.issuer,
                leeway=_LEEWAY_SECONDS,
            )
        except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, OSError) as error:
            logging.getLogger(__name__).error("Cannot get the keys at `jwks_url`: %s", error)
            return None
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError):
            return None
        granted = claims.get("scope") or claims.get("scp")
        scopes = granted if isinstance(granted, list) else str(granted).split()
        roles = [role for role in ROLES if scope_of(role) in scopes]
        name = OAUTH + claims["sub"]
        if not (
            is_audience(self._config, claims.get("aud")) and claims["sub"] and name.isprintable()
        ):
            return None
        # The issuer's clock may be ahead of this one.
        if self._tokens.is_revoked(name, float(claims.get("iat", 0)) - _LEEWAY_SECONDS):
            return None
        if not roles:
            raise Forbidden(self._config, name, "builder", None)
        grants = tuple(each for each, scope in _SCOPES.items() if scope in scopes)
        return User(name, roles[-1], None, grants)
