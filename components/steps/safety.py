"""The rules for taking a node out of service, and out of the cluster. They hold for every distribution."""

import fcntl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from .distribution import EtcdMember, distribution_of, restarted
from .kube import Kube, KubeNode
from .requests import Cluster, Node
from .waiting import NotYet, Refused, Stop, glance, say, wait

API_PATIENCE = 120
"""Seconds. After a crash the VIP takes up to a minute to move."""
_ELECTION = 8
_REPAIR = "Repair, rebuild or remove that node first."


class Live:
    """The running cluster. Peers are found through its endpoint, as a delete's request may be years old."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.distribution = distribution_of(cluster)

    @cached_property
    def kube(self) -> Kube:
        return Kube(self.cluster, self.distribution.kubernetes_ca)

    def nodes(self, node: Node) -> dict[str, KubeNode]:
        hint = "Bring a majority of the control planes back. If their data is gone, destroy the stack and build again."
        what = f"the Kubernetes API at {self.cluster.endpoint}"
        return wait(node.name, what, min(node.boot_timeout, API_PATIENCE), self.kube.nodes, hint)

    def look(self, who: str) -> dict[str, KubeNode] | None:
        """The Nodes, or None if the API is silent for longer than a change of leader takes."""
        with suppress(Stop):
            return wait(who, "the Kubernetes API", _ELECTION if self.cluster.endpoint else 0, self.kube.nodes)
        return None

    def note(self, name: str, cordon: bool | None = None, **changes: object) -> None:
        """Change a Node's mark, and maybe its cordon. A node that the user has cordoned stays so."""

        def attempt() -> None:
            seen = self.kube.node(name)
            if mark := seen.mark:
                users = seen.cordoned and not mark.cordoned
                out = mark.out if cordon is None else cordon
                mark = mark.model_copy(update=changes | {"out": out, "cordoned": out and not users})
                self.kube.update(seen, mark, unschedulable=out or users)

        wait(name, "a note on its Node", API_PATIENCE, attempt)

    def take_out(self, node: Node, leaving: bool = False) -> None:
        """Gate, cordon and drain. A node that is down already passes, so that nothing blocks its repair."""
        if (nodes := self.look(node.name)) is None:
            if not leaving and not self._is_needed(node):
                return
            nodes = self.nodes(node)

        def turn() -> None:
            # Two lanes must not both find room for one.
            with self._lock("gate"):
                if node.role == "controlplane":
                    self._gate_etcd(node, leaving)
                else:
                    self._gate_pool(node)
                if node.name in nodes:
                    self.note(node.name, cordon=True)

        patience = min(node.boot_timeout, API_PATIENCE) if node.role == "controlplane" else node.boot_timeout
        wait(node.name, "the cluster to be able to spare it", patience, turn, _REPAIR)
        if node.name not in nodes or nodes[node.name].dead:
            return
        say(f"{node.name}: draining")
        try:
            self.kube.evict_pods(node.name, node.drain_timeout)
        except NotYet as stuck:
            self.note(node.name, cordon=False)
            raise Stop(
                f"{node.name} was not drained within {node.drain_timeout}s, and is back in service. Move the pods "
                f"in the way or raise drainTimeout.\n" + "\n".join(dict.fromkeys(str(stuck).splitlines()))
            ) from None

    def restart(self, node: Node) -> None:
        """For a node that is drained already."""
        say(f"{node.name}: restarting")
        restarted(node, self.distribution, lambda: self.distribution.reboot(node))

    def remove(self, node: Node, point_of_no_return: Callable[[], None] = lambda: None) -> None:
        """Drain, leave etcd, erase, and delete the Node. Pulumi may remove several at once, so they queue."""
        with self._lock("leave"):
            self.nodes(node)
            ours = wait(node.name, "it to answer or be seen dead", API_PATIENCE, lambda: self._answers(node))
            graceful = node.role == "controlplane" and self.votes(node.address)
            if ours or graceful:
                self.take_out(node, leaving=True)
            point_of_no_return()
            if ours:
                if not graceful:
                    self.unseat(node)
                wait(node.name, "it to leave", API_PATIENCE, lambda: self.distribution.erase(node, graceful))
                self.await_erased(node)
            self.forget(node)
        say(f"{node.name}: has left")

    def await_erased(self, node: Node) -> None:
        def attempt() -> None:
            if glance(lambda: self.distribution.is_ours(node)):
                raise NotYet("it still runs as a member")

        wait(node.name, "its reset", node.boot_timeout, attempt)

    def forget(self, node: Node) -> None:
        """Remove what is left of a node that no longer runs as one."""
        self.unseat(node)
        wait(node.name, "the cluster to forget it", API_PATIENCE, lambda: self.kube.delete(node.name))

    def unseat(self, node: Node) -> None:
        """Take it out of etcd, through a peer."""

        def attempt() -> None:
            peer, members = self._etcd(node)
            for member in filter(lambda member: _is(node, member), members):
                self.distribution.etcd_remove(peer, member._replace(name=node.name))

        if node.role == "controlplane":
            wait(node.name, "etcd to forget it", API_PATIENCE, attempt)

    def _answers(self, node: Node) -> bool:
        """Whether it still runs as this node. One that is silent must be dead to Kubernetes too."""
        try:
            return self.distribution.is_ours(node)
        except NotYet:
            seen = self.kube.nodes().get(node.name)
            if seen and not seen.dead:
                raise
            return False

    def votes(self, address: str | None) -> bool:
        with suppress(NotYet):
            self.distribution.etcd_healthy(address)
            return True
        return False

    def _is_needed(self, node: Node) -> bool:
        """With no API to ask: whether its restart could cost anything that still works."""
        if node.role == "worker":
            return bool(glance(lambda: self.distribution.is_running(node)))
        alone = len(glance(lambda: self.distribution.etcd_members(node.address)) or ()) == 1
        return self.votes(node.address) and not alone

    def _etcd(self, node: Node) -> tuple[str, list[EtcdMember]]:
        """The address of a control plane that answers, another one if there is any, and the members that it knows."""
        peers = [peer for peer in self.kube.nodes().values() if peer.control_plane and not peer.dead]
        for peer in sorted(peers, key=lambda peer: peer.name == node.name):
            with suppress(NotYet):
                return peer.address or "", self.distribution.etcd_members(peer.address)
        raise NotYet("no control plane answers")

    def _gate_etcd(self, node: Node, leaving: bool) -> None:
        members = self._etcd(node)[1]
        others = [member for member in members if not _is(node, member)]
        if leaving and not others:
            raise Refused("it is the only control plane, so it cannot leave. Add another first.")
        down = [member.name or member.address for member in others if not self.votes(member.address)]
        if len(others) == len(members) or (len(others) - len(down) > len(members) / 2 and not self.votes(node.address)):
            return  # The quorum stands without it already.
        nodes = self.kube.nodes()
        if dead := [name for name, seen in nodes.items() if seen.dead and name in down]:
            raise Refused(f"it must stay up while the control plane {dead[0]} is dead. {_REPAIR}")
        if down:
            raise NotYet(f"etcd on {', '.join(down)} is not healthy")
        out = [
            name
            for name, seen in nodes.items()
            if seen.control_plane and (mark := seen.mark) and mark.out and not mark.unwanted
        ]
        if out and node.name not in out and not leaving:
            raise NotYet(f"{out[0]} is not back in service")
        if not leaving and len(others) == 1:
            raise Refused("it cannot restart: etcd has two members and needs both. Add a third first.")

    def _gate_pool(self, node: Node) -> None:
        networked, nodes = self.kube.networked(), self.kube.nodes()
        broken = {name for name, seen in nodes.items() if seen.dead or (networked and not seen.ready)}
        if node.name in broken or node.name not in nodes:
            return
        # A renamed pool's nodes still carry its old name.
        marks = {name: mark for name, seen in nodes.items() if (mark := seen.mark)}
        pools = {node.pool, marks[node.name].node.pool if node.name in marks else ""}
        pool = {name: mark for name, mark in marks.items() if mark.node.pool in pools and not mark.unwanted}
        out = [name for name, mark in pool.items() if name != node.name and (mark.out or name in broken)]
        if len(dead := [name for name in out if nodes[name].dead and not pool[name].out]) >= node.max_unavailable:
            raise Refused(f"it must stay up while {', '.join(dead)} of its pool is dead. {_REPAIR}")
        if len(out) >= node.max_unavailable:
            raise NotYet(f"its pool already lacks {', '.join(out)}")

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        with Path(tempfile.gettempdir(), f"boatyard-{self.cluster.roots.id}-{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _is(node: Node, member: EtcdMember) -> bool:
    return member.name == node.name if member.name else member.address == node.address
