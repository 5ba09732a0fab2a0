"""Builds on other machines, through Temporal. Only names and Digests pass through it."""

import importlib.util

from cachesvc.model.errors import CachesvcError


def require_temporal() -> None:
    if importlib.util.find_spec("temporalio") is None:
        message = "Workers need the package temporalio, which is not installed."
        hint = (
            "Install cachesvc with its extra, as in `pipx install 'cachesvc[cluster] @ git+URL'`."
        )
        raise CachesvcError("no_cluster_extra", message, hint=hint, fixable=False)
