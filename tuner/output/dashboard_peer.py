"""Which account is at the other end of a connection within this machine."""

import socket
import sys
from pathlib import Path

Address = tuple[str, int]


def peer_uid(client: Address, server: Address) -> int | None:
    """None when Linux lists no open socket for it. `SO_PEERCRED` would say, but not for TCP."""
    # The second table has the IPv6 sockets, whose addresses end in the IPv4 address that they stand for.
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, uid, _, inode, *_ = row.split()
            # A socket that was closed has no inode, and is listed as root's.
            if local.endswith(_as_listed(client)) and remote.endswith(_as_listed(server)) and inode != "0":
                return int(uid)
    return None


def _as_listed(address: Address) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"
