"""S3's settings. obstore reads the AWS_* variables, and botocore the profiles in ~/.aws."""

import os
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from cachesvc.remote.backends.interface import Misconfigured

_TEXTS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION")
# With any of these, obstore has its credentials or needs none.
_BEFORE_PROFILES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_SKIP_SIGNATURE",
)
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_VALID = timedelta(minutes=10)  # botocore renews credentials that have less than this left


def options(url: str) -> dict[str, Any]:
    """For obstore, which would panic on an odd variable, with a page of its own."""
    for name in _TEXTS:
        _check_text(name, os.environ.get(name, ""))
    _check_endpoint("AWS_ENDPOINT_URL", os.environ.get("AWS_ENDPOINT_URL", "https://unset"))
    has_profile = os.environ.get("AWS_PROFILE") or any(
        os.path.exists(os.path.expanduser(os.environ.get(*each))) for each in _FILES.items()
    )
    if not has_profile or any(map(os.environ.get, _BEFORE_PROFILES)):
        return {}
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        return _of_profile(names_its_host=url.startswith("https:"))
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        why = str(error).strip().partition("\n")[0].rstrip(". ")
        raise Misconfigured(f"the AWS profile cannot be used: {why}") from error


def _of_profile(names_its_host: bool) -> dict[str, Any]:
    import botocore.session

    session = botocore.session.Session()
    profile = session.get_scoped_config()
    found: dict[str, Any] = {}
    # A variable comes before the profile, as in AWS's own tools.
    for key, setting, check, variables in (
        ("region", "region", _check_text, ("AWS_REGION", "AWS_DEFAULT_REGION")),
        ("endpoint", "endpoint_url", _check_endpoint, ("AWS_ENDPOINT_URL", "AWS_ENDPOINT")),
    ):
        if profile.get(setting) and not (names_its_host or any(map(os.environ.get, variables))):
            check(f"the AWS profile's {setting}", profile[setting])
            found[key] = profile[setting]
    for role in ("container-role", "iam-role"):  # obstore asks for those, if it comes to that
        session.get_component("credential_provider").remove(role)
    if (credentials := session.get_credentials()) is None:
        return found

    def current() -> dict[str, Any]:
        now = credentials.get_frozen_credentials()
        _check_text("the AWS profile's key", f"{now.access_key}{now.token}")
        return {
            "access_key_id": now.access_key,
            "secret_access_key": now.secret_key,
            "token": now.token,
            "expires_at": datetime.now(UTC) + _VALID,
        }

    current()  # a sign-in that has lapsed is named here, and not inside a request
    return found | {"credential_provider": current}


def _check_text(name: str, value: str) -> None:
    if not re.fullmatch("[ -~]*", value):
        raise Misconfigured(f"{name} holds a line end or another odd character")


def _check_endpoint(name: str, value: str) -> None:
    if not re.fullmatch(r"https?://\S+", value, re.I):
        raise Misconfigured(f"{name} must be a URL that starts with http:// or https://")
