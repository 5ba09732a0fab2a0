"""The server as an OAuth protected resource: its names and challenges (RFC 8707, 9728, 6750)."""

from typing import Any
from urllib.parse import urlsplit

from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import ROLES, Role
from cachesvc.server.config import Config
from cachesvc.server.tokens import OAUTH

METADATA = "/.well-known/oauth-protected-resource"
_PATHS = ("", "/mcp", "/sse")  # below `url`, the resources that a client may ask a token for


class Forbidden(CachesvcError):
    """The token is good, but not for this. `challenge` tells an OAuth client what to ask for."""

    def __init__(self, config: Config, name: str, needed: Role, own: Role | None) -> None:
        message, hint = f"That needs the role {needed}, and yours is {own}.", "Ask the operator."
        self.name, self.challenge = name, ""
        if name.startswith(OAUTH):
            message = f"That needs the scope {scope_of(needed)}, which your token lacks."
            hint = "Ask the issuer for a token with it."
            self.challenge = challenge(config, needed, "insufficient_scope")
        super().__init__("forbidden", message, hint=hint, fixable=False)


def scope_of(role: Role) -> str:
    return f"cachesvc:{role}"


def challenge(config: Config, role: Role, error: str) -> str:
    """For WWW-Authenticate. A request that had no token gets no `error`."""
    fields = {"error": error} if error else {}
    if config.oauth:
        # Clients ask for the resource that this names, so it is the one that the issuer knows.
        path = next((p for p in _PATHS if config.oauth.audience == f"{config.url}{p}"), "")
        fields |= {"scope": scope_of(role), "resource_metadata": f"{config.url}{METADATA}{path}"}
    else:
        fields = {"realm": "cachesvc"} | fields
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items())


def metadata(config: Config, path: str) -> dict[str, object] | None:
    """None unless `path` is that of a document about one of the resources."""
    prefix = urlsplit(config.url or "").path  # RFC 9728 puts it after the well-known name
    for each in _PATHS:
        if config.oauth and path in (METADATA + each, METADATA + prefix + each):
            return {
                "resource": f"{config.url}{each}",
                "authorization_servers": [config.oauth.issuer],
                "scopes_supported": list(map(scope_of, ROLES)),
            }
    return None


def is_audience(config: Config, claim: Any) -> bool:
    """Whether `aud` has the configured audience, or a resource that the server advertises."""
    assert config.oauth
    resources = {_canonical(f"{config.url}{path}") for path in _PATHS}
    return any(
        isinstance(each, str) and (each == config.oauth.audience or _canonical(each) in resources)
        for each in (claim if isinstance(claim, list) else [claim])
    )


def _canonical(uri: str) -> str:
    """Clients differ in a last slash, and in the case of the scheme and the host."""
    parts = uri.removesuffix("/").split("/", 3)
    return "/".join([*map(str.lower, parts[:3]), *parts[3:]])
