"""Where callers and workers meet in Temporal. The 1 in the names is the protocol's version."""

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from cachesvc.model.errors import CachesvcError

WORKFLOWS = "cachesvc1"
BUSY = "Busy"  # the type of a worker's refusal
# How often a busy worker reports. News of the log and cancels travel with a heartbeat, so this is
# a choice between their delay and the load on Temporal.
HEARTBEAT_SECONDS = 0.3
LEASE_SECONDS = 30  # a choice: the build of a caller that was killed ends within twice this
# The client's errors are dumps of nested Rust values. These are the usual ones, by a mark in them.
_CAUSES = {
    "ConnectionRefused": "nothing listens there",
    "dns error": "that name is not known",
    "InvalidCertificate": "its certificate is not trusted",
    "tcp connect error": "no connection can be made",
    "transport error": "the connection broke",
}


def route_queue(route: str) -> str:
    return f"{WORKFLOWS}/{route}"


def own_queue(worker: str) -> str:
    return f"{WORKFLOWS}/worker/{worker}"


async def connect(address: str, identity: str | None = None) -> Client:
    """The namespace, TLS and API key come from Temporal's own variables and config file."""
    try:
        options = ClientConfig.load_client_connect_config()
        options["target_host"] = address
        return await Client.connect(**options, identity=identity)
    except (RuntimeError, ValueError, OSError) as error:
        raise unreachable(address, error) from error


def unreachable(address: str, error: Exception) -> CachesvcError:
    text = str(error)
    cause = next((said for mark, said in _CAUSES.items() if mark in text), text[:300])
    return CachesvcError(
        "temporal_unreachable",
        f"Cannot use Temporal at {address}: {cause or 'it did not answer in time'}.",
        hint="Check CACHESVC_TEMPORAL (HOST:PORT) and the TEMPORAL_ variables. Unset the first to "
        "build on this machine.",
        fixable=False,
    )
