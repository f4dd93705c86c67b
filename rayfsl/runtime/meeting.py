"""Where the members of a team find each other."""

import socket

import ray
import torch
import torch.distributed as distributed

from rayfsl.engine.team import Team, join_team

Place = str | tuple[str, int]


class Meeting:
    """Each member has one. The first hosts, and tells the others the place."""

    def __init__(self) -> None:
        self.store: distributed.Store | None = None

    def host(self, size: int, file: str | None) -> Place:
        """A file under embedded Ray, and otherwise a port on this node's own address."""
        if file or size == 1:
            return file or ""
        address = ray.util.get_node_ip_address()
        listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        port = listener.getsockname()[1]
        self.store = distributed.TCPStore(
            address, port, size, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return address, port

    def join(self, place: Place, rank: int, size: int, device: torch.device) -> Team:
        if size == 1:
            return Team()
        self.store = self.store or (
            distributed.FileStore(place, size) if isinstance(place, str) else distributed.TCPStore(*place, size)
        )
        return join_team(self.store, rank, size, device)
