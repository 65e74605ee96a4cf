"""What the shared steps ask of a distribution. The rules for order and safety are not its business."""

import socket
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from .requests import Cluster, Node
from .waiting import NotYet, wait


class EtcdMember(NamedTuple):
    id: str
    name: str
    """That of its node. Empty if it has never started."""
    address: str
    learner: bool


class Distribution(Protocol):
    """A `setup` is the distribution's own part of a member's request. What cannot be seen now raises NotYet."""

    @property
    def kubernetes_ca(self) -> dict[str, str]:
        """As `admin_login` in credentials.py takes it."""

    @property
    def admin_login(self) -> dict[str, str]:
        """The user's way in to the nodes themselves."""

    def is_ours(self, node: Node) -> bool:
        """True if this very node answers, False if its machine does, blank."""

    def reach(self, node: Node) -> bool:
        """Wait for an answer to `is_ours`."""

    def is_running(self, node: Node) -> bool:
        """Whether it works as a member. This is asked before its machine is known, so it may send no secret."""

    def inspect(self, node: Node, disks: list[str]) -> str:
        """Check that the machine has `disks`, and return the MAC of the card that it is reached on."""

    def configure(self, node: Node, setup: Any, ours: bool, before_restart: Callable[[], None]) -> None:
        """Give the node its setup. It never founds."""

    def bootstrap(self, node: Node, setup: Any | None) -> None:
        """Found the cluster on this configured node, unless it has etcd's data already."""

    def settled(self, node: Node, setup: Any, before_restart: Callable[[], None]) -> None:
        """Bring the configured node to run what it should, and read that back."""

    def boot_id(self, node: Node) -> str: ...

    def reboot(self, node: Node) -> None: ...

    def etcd_healthy(self, address: str | None) -> None: ...

    def etcd_members(self, address: str | None) -> list[EtcdMember]: ...

    def etcd_remove(self, address: str, member: EtcdMember) -> None: ...

    def erase(self, node: Node, graceful: bool) -> None:
        """Start to erase the cluster's data, and nothing else. If `graceful`, it leaves etcd first."""


def distribution_of(cluster: Cluster) -> Distribution:
    # By name, so that a step loads only the one that it needs.
    name = cluster.roots.distribution
    found: Distribution = getattr(import_module(f".{name}", __package__), name.capitalize())(cluster)
    return found


def restarted(node: Node, distribution: Distribution, cause: Callable[[], object]) -> None:
    """Wait out the restart that `cause` starts."""
    boot = wait(node.name, "its boot id", node.patience, lambda: distribution.boot_id(node))

    def start() -> None:
        # It may have gone down before it could answer.
        if distribution.boot_id(node) == boot:
            cause()

    def back() -> None:
        if distribution.boot_id(node) == boot:
            raise NotYet("it has not gone down yet")

    hint = "Look at its console. Then run this again, or rebuild or remove the node."
    wait(node.name, "its restart to begin", node.boot_timeout, start, hint)
    wait(node.name, "it to come back", node.boot_timeout, back, hint)


def resolved(address: str | None) -> str:
    try:
        return address if address and ":" in address else socket.gethostbyname(address or "")
    except OSError as error:
        raise NotYet(f"{address} does not resolve: {error.strerror}") from None


def api_at(address: str | None) -> str:
    host = resolved(address)
    return f"https://[{host}]:6443" if ":" in host else f"https://{host}:6443"


def knock(address: str | None, port: int) -> None:
    try:
        socket.create_connection((address, port), timeout=3).close()
    except OSError as error:
        raise NotYet(f"{address}:{port}: {error.strerror or error}") from None
