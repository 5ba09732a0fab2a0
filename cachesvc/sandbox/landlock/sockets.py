"""The Gate's answers to calls on sockets.

With no network, a build has only Unix stream sockets: asked for an Internet socket, it gets one of
those. They reach nothing until they are connected, and only the supervisor connects them. With the
network, as for a fetch, it is the other way round: it gets no Unix socket but a connected pair.
"""

import _socket
import errno
import os
import stat

from cachesvc.sandbox.landlock.call import Call, Refused, failure
from cachesvc.sandbox.landlock.files import Files
from cachesvc.sandbox.landlock.stand_ins import Handle
from cachesvc.sandbox.landlock.view import FencedView
from cachesvc.sandbox.tracing.syscalls import CWD, FOLLOW, INT, NAME

_TYPE = 0xF  # the rest of a socket's type holds flags: linux/net.h
_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_CONNECTED_ONLY = (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET)
_ADDRESS_BYTES = 110  # the size of struct sockaddr_un, in linux/un.h
# Port 0 of ::1. urllib3, and so pip, binds it on import only to learn whether IPv6 works.
_IPV6_PROBE = bytes(17) + b"\1"


class Sockets:
    """Its methods are like those of Files."""

    def __init__(self, files: Files, view: FencedView, *, network: bool) -> None:
        self._files, self._view, self._network = files, view, network

    def socket(self, call: Call) -> bool:
        family, kind = call.arguments[0] & INT, call.arguments[1]
        if self._network and family in (*_INTERNET, _socket.AF_NETLINK):
            return False
        if family == _socket.AF_NETLINK and call.arguments[2] & INT == _socket.NETLINK_ROUTE:
            return (
                False  # Node throws if it cannot list the interfaces. This reaches only the kernel
            )
        if family in _INTERNET:
            made = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | kind & os.O_NONBLOCK)
            return call.give(made.detach(), kind)
        if self._network:
            raise failure(errno.EAFNOSUPPORT)
        return self.socketpair(call)

    def socketpair(self, call: Call) -> bool:
        if call.arguments[0] & INT != _socket.AF_UNIX:
            raise failure(errno.EAFNOSUPPORT)
        if call.arguments[1] & _TYPE not in _CONNECTED_ONLY:
            raise Refused(errno.EACCES, "use a datagram socket")
        return False

    def bind(self, call: Call) -> bool:
        if self._network:
            return False
        family, address = _address(call)
        if family == _socket.AF_NETLINK:
            return False
        if family == _socket.AF_INET6 and address[:2] + address[6:22] == _IPV6_PROBE:
            raise failure(errno.EADDRNOTAVAIL)  # as on any machine that has no IPv6
        if family in _INTERNET:
            raise Refused(errno.EACCES, "listen on a port")
        if address[:1] in (b"", b"\0"):
            raise Refused(errno.EACCES, "listen on an abstract socket")
        path, _ = self._files.find(call, CWD, address.partition(b"\0")[0], NAME)
        if not self._files.is_writable(path):
            raise failure(errno.EROFS)
        moved = family.to_bytes(2, "little") + path + b"\0"
        return self._view.was_moved and call.repeat(1, moved, size_at=2)

    def connect(self, call: Call) -> bool:
        if self._network:
            return False
        family, address = _address(call)
        if family in _INTERNET:
            is_own = (
                address[2:3] == b"\x7f" if family == _socket.AF_INET else not any(address[6:21])
            )
            raise failure(errno.ECONNREFUSED if is_own else errno.ENETUNREACH)
        if address[:1] in (b"", b"\0"):
            raise failure(errno.ECONNREFUSED)
        path, mode = self._files.find(call, CWD, address.partition(b"\0")[0], FOLLOW)
        if mode <= 0:
            raise failure(errno.ENOENT)
        if not (stat.S_ISSOCK(mode) and self._files.is_writable(path)):
            raise failure(errno.ECONNREFUSED)
        with Handle(path) as listener:
            call.replace(call.arguments[0] & INT, _connected(listener.own_path))
        return call.succeed(0)


def _address(call: Call) -> tuple[int, bytes]:
    data = call.task.read(call.arguments[1], min(call.arguments[2] & INT, _ADDRESS_BYTES))
    return int.from_bytes(data[:2], "little"), data[2:]


def _connected(path: bytes) -> int:
    for kind in _CONNECTED_ONLY:
        made = _socket.socket(_socket.AF_UNIX, kind | _socket.SOCK_NONBLOCK)
        if not (code := made.connect_ex(path)):
            return made.detach()
        made.close()
        if code != errno.EPROTOTYPE:
            break
    raise failure(code)
