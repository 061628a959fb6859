"""The network interface over which a node's training workers reach the others."""

import os

import psutil


def use_interface_of(address: str) -> None:
    """Make Gloo and NCCL listen on the interface that has `address`. A user's own setting wins.

    Gloo would listen where the host name resolves, which on Debian and Ubuntu is 127.0.1.1, and
    NCCL on the first interface that it finds.
    """
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={name}")  # a bare name is a prefix
