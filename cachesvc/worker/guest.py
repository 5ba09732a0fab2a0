"""One user's store and sources on a worker, and the carrying out of their Orders."""

import threading

from cachesvc.cluster.messages import Order, Reply, SourcesMissing, Ticket, order_from_json
from cachesvc.config.settings import Remote, Settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer
from cachesvc.model.result import CANCELLED_EXIT, Result, refusal
from cachesvc.pipeline.rights import of_guest
from cachesvc.remote.bucket import Abandoned
from cachesvc.remote.jobs import Prefix
from cachesvc.server.config import Config
from cachesvc.service import Service
from cachesvc.source import delta
from cachesvc.source.digest import name_for
from cachesvc.store.blobs import Damaged
from cachesvc.store.uploads import Upload, Uploads, pins_of


class Guest:
    """Has the rights of a team server's user, and shares nothing with another."""

    def __init__(self, own: Settings, config: Config, user: str) -> None:
        top = f"{own.store}/worker"
        # The build must not be passed on again, and its caller has looked for an Entry already.
        alone = own._replace(store=f"{top}/users/{user}", temporal=None)
        rights = of_guest(user, alone.store, config.registries)._replace(pulls_entries=False)
        self.service = Service.open(rights, resident=True, settings=alone, private=top)
        self.running = 0  # builds
        self._uploads = Uploads(f"{alone.store}/uploads", config.upload_size)

    def build(
        self, ticket: Ticket, remote: Remote, observer: Observer, cancel: threading.Event
    ) -> Reply | SourcesMissing:
        """The Blobs that the Reply names are in the job prefix when it returns."""
        sources = Prefix(remote, ticket.user, cancel)
        try:
            order = order_from_json(sources.get(ticket.order))
            upload = self._receive(sources, ticket, order)
        except Damaged as error:
            return SourcesMissing(str(error))
        except CachesvcError as error:
            return Reply(refusal(error.problem))
        except Abandoned:
            return Reply(Result("cancelled", "Cancelled.", exit_code=CANCELLED_EXIT))
        request = order.request._replace(directory=order.request.directory or ".")
        service = self.service.for_upload(upload)
        reply = service.hand_over(request, observer, cancel, order.pushing, order.mark)
        results = Prefix(remote, ticket.user, threading.Event())  # a cancelled build's log goes too
        results.send(self.service.blob_path, reply.sizes, overwrite=order.resend)
        return reply

    def _receive(self, sources: Prefix, ticket: Ticket, order: Order) -> Upload:
        tree = delta.applied(delta.EMPTY, order.files)
        files = [node for _, node in order.files if node and node.is_file]
        # A checkout's folder holds one set of pins, and refs with others run side by side.
        checkout = name_for(ticket.project, *map(str, sorted(pins_of(tree).items())))
        if missing := self._uploads.offer(checkout, tree, files):
            sources.receive(self._uploads.blobs, missing)
            self._uploads.offer(checkout, tree, files)
        upload = self._uploads.get(checkout, order.tree)
        if upload is None:
            raise Damaged("the sources are not whole")
        return upload
