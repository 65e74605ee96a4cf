"""The rules for taking a node out of service, and out of the cluster."""

from contextlib import suppress
from functools import cached_property

from .distribution import EtcdMember, distribution_of
from .kube import Kube, KubeNode
from .requests import Cluster, Node
from .waiting import NotYet, Stop, say, wait

API_PATIENCE = 120
"""Seconds. After a crash the VIP takes up to a minute to move."""


class Live:
    """The running cluster. Peers are found through its endpoint, as a delete's request may be years old."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.distribution = distribution_of(cluster)

    @cached_property
    def kube(self) -> Kube:
        return Kube(self.cluster, self.distribution.kubernetes_ca)

    def nodes(self, who: str, seconds: int = API_PATIENCE) -> dict[str, KubeNode]:
        hint = "Bring a majority of the control planes back. If their data is gone, destroy the stack and build again."
        return wait(who, f"the Kubernetes API at {self.cluster.endpoint}", seconds, self.kube.nodes, hint)

    def etcd(self, without: str) -> tuple[str, list[EtcdMember]]:
        """The address of a control plane that answers, and the members that it knows."""
        for peer in self.kube.nodes().values():
            if peer.control_plane and peer.name != without and peer.address and not peer.dead:
                with suppress(NotYet):
                    return peer.address, self.distribution.etcd_members(peer.address)
        raise NotYet(f"no control plane besides {without} answers")

    def gate(self, node: Node, leaving: bool) -> None:
        """Raise NotYet unless the cluster can spare `node` now."""
        if node.role == "controlplane":
            others = [member for member in self.distribution.etcd_members(node.address) if member.name != node.name]
            for member in others:
                self.distribution.etcd_healthy(member.address)
            if leaving and not others:
                raise Stop(f"{node.name} is the only control plane, so it cannot leave. Add another first.")
            if not leaving and len(others) == 1:
                raise Stop(f"{node.name} cannot restart: etcd has two members and needs both. Add a third first.")
            return
        networked = self.kube.networked()
        out = [
            other.name
            for other in self.kube.nodes().values()
            if other.name != node.name and (mark := other.mark) and mark.pool == node.pool
            if other.dead or mark.size is None or (networked and not other.ready)
        ]
        if len(out) >= node.max_unavailable:
            raise NotYet(f"its pool already lacks {', '.join(out)}")

    def take_out(self, node: Node, leaving: bool = False) -> None:
        """Gate, cordon and drain."""
        hint = "Repair or remove that node first."
        wait(node.name, "the cluster to be able to spare it", API_PATIENCE, lambda: self.gate(node, leaving), hint)
        before = wait(node.name, "its Node", API_PATIENCE, lambda: self.kube.node(node.name)).mark

        def note(size: dict[str, str] | None, cordon: bool) -> None:
            seen = self.kube.node(node.name)
            if mark := seen.mark:
                users = seen.cordoned and not mark.cordoned
                mark = mark.model_copy(update={"size": size, "cordoned": cordon and not users})
                self.kube.update(seen, mark, unschedulable=cordon or users)

        say(f"{node.name}: draining")
        wait(node.name, "its cordon", API_PATIENCE, lambda: note(None, cordon=True))
        try:
            self.kube.evict_pods(node.name, node.drain_timeout)
        except NotYet as stuck:
            wait(node.name, "its uncordon", API_PATIENCE, lambda: note(before.size if before else None, cordon=False))
            raise Stop(
                f"{node.name} was not drained within {node.drain_timeout}s, and is back in service. Move the pods "
                f"in the way or raise drainTimeout.\n" + "\n".join(dict.fromkeys(str(stuck).splitlines()))
            ) from None

    def forget(self, name: str, control_plane: bool) -> None:
        """Remove what is left of a node that no longer runs as one."""

        def attempt() -> None:
            if control_plane:
                peer, members = self.etcd(without=name)
                for member in members:
                    if member.name == name:
                        self.distribution.etcd_remove(peer, member)
            self.kube.delete(name)

        wait(name, "the cluster to forget it", API_PATIENCE, attempt)
