"""The resource graph that every distribution shares.

    anchor -> roster -> drain -> machine -> seat -> member -> (the next node in the lane)
                                              `-> found -> every member -> access -> CNI -> ready

Type tokens and resource names are a stored format: changing one would delete what it names.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi import Output, ResourceOptions
from pydantic import ValidationError

from .addons.cilium import CiliumAddon
from .commands import once, step
from .config.block import merge
from .config.spec import ClusterSpec
from .config.values import Net
from .node_pool import Graph, NodePool
from .plan.changes import changes
from .plan.model import Node
from .plan.record import Record
from .plan.recording import record_of
from .plan.turns import Turns, turns
from .platforms import BootImage, Platform, Site, step_node
from .render.cilium import cluster_values
from .render.cloud_init import Account
from .review import review
from .saved_logins import save_login
from .stack import accept
from .steps import requests
from .steps.credentials import kubeconfig


class Cluster(pulumi.ComponentResource, ABC):
    pools: dict[str, NodePool]
    addons: dict[str, pulumi.ComponentResource]
    endpoint: Output[str]
    kubeconfig: Output[str]
    provider: kubernetes.Provider
    """For resources of your own in this cluster."""
    ready: pulumi.Resource
    """Depend on it to wait for the first Ready nodes."""
    outputs: dict[str, Any]
    """What a program exports, `record` included."""

    def __init__(
        self, kind: str, name: str, spec: ClusterSpec, record: str | None, opts: ResourceOptions | None
    ) -> None:
        last = _read(record)
        self._plan = plan = accept(review(spec, last)).plan
        if plan.distribution != kind.lower():
            raise pulumi.RunError(f"A {kind}Cluster needs a spec with a `{kind.lower()}` block.")
        super().__init__(f"boatyard:index:{kind}Cluster", name, None, opts)
        self._prefix, self._own = name, ResourceOptions(parent=self)
        applied = record_of(plan, last)
        if lines := changes(last, applied):
            pulumi.info("\n".join(map(str, lines)), self)

        self._anchor = once(f"{name}-anchor", "anchor", self._anchor_request(), self._own)
        self._roots = roots = self._anchor.stdout.apply(requests.Roots.model_validate_json)
        cluster = roots.apply(lambda known: requests.Cluster(name=spec.name, roots=known, endpoint=plan.endpoint))
        self._cluster = cluster
        site = Site(
            name=name,
            parent=self,
            plan=plan,
            last=last,
            id=Output.unsecret(roots.apply(lambda known: known.id)),
            cluster=cluster,
            turns=self._turns(cluster, last, applied),
            boot_image=self._boot_image,
            account=self._account,
            host_key=self._host_key,
        )
        graph = self._nodes(site, applied)
        self._connect(graph)

        addresses = {node: machine.address for node, machine in graph.machines.items()}
        done = Output.all(*(member.stdout for member in graph.members.values()))
        network = spec.network
        self.outputs = {
            "name": spec.name,
            "endpoint": self.endpoint,
            "kubeconfig": self.kubeconfig,
            **self._outputs([addresses[node.name] for node in plan.control_planes]),
            "nodes": {n.name: {"pool": n.pool, "role": n.role, "address": addresses[n.name]} for n in plan.nodes},
            "podCidr": _joined(network.pod_cidr),
            "serviceCidr": _joined(network.service_cidr),
            "loadBalancerRange": network.load_balancer_range and str(network.load_balancer_range),
            "ingressDomain": network.ingress_domain,
            # It hangs on every member, so a failed run keeps the old one.
            "record": done.apply(lambda _: Output.secret(applied.model_dump_json())),
        }
        self.register_outputs({})

    def _turns(self, cluster: Output[requests.Cluster], last: Record, applied: Record) -> Output[Turns]:
        spec = self._plan.spec

        def roster(known: list[Any]) -> requests.Roster:
            nodes = {
                name: requests.Wanted(stamp=node.stamp, generation=node.generation, versions=versions)
                for (name, node), versions in zip(applied.nodes.items(), known[1:], strict=True)
            }
            return requests.Roster(
                cluster=known[0],
                nodes=nodes,
                protect=spec.protect,
                releases=["cilium"] * bool(spec.addons.cilium),
                stamp=applied.stamp,
            )

        request = Output.all(cluster, *map(self._versions, self._plan.nodes)).apply(roster)
        seen = step(f"{self._prefix}-roster", "roster", request, self._own, remembers=True).stdout.apply(json.loads)
        return seen.apply(lambda known: turns(self._plan, known["order"], {*last.nodes, *known["members"]}))

    def _nodes(self, site: Site, applied: Record) -> Graph:
        plan, joins = self._plan, dict[str, Output[requests.Member]]()

        def founding(first: requests.Member) -> requests.Found:
            peers = [node for node in plan.control_planes if node.address and node.name != first.node.name]
            return requests.Found(first=first, peers=list(map(step_node, peers)))

        # Only the head of the lane: a later control plane's machine waits for members, which wait for this.
        request: Output[requests.Found] = site.turns.apply(lambda known: joins[known.first].apply(founding))
        later: tuple[Output[str], Callable[[Output[str]], None]] = pulumi.deferred_output()
        self.endpoint, resolve_endpoint = later
        graph = Graph(
            site=site,
            record=applied,
            anchor=self._anchor,
            platforms={kind: _platform(kind or "", site) for kind in {node.platform for node in plan.nodes}},
            setup=self._setup,
            needs=self._needs,
            endpoint=self.endpoint,
            found=once(f"{self._prefix}-found", "found", request, self._own),
            joins=joins,
        )
        self.pools = {
            pool: NodePool(f"{self._prefix}-{pool}", [n for n in plan.nodes if n.pool == pool], graph, self._own)
            for pool in sorted(plan.spec.pools)
        }
        leased = Output.concat("https://", graph.machines[plan.control_planes[0].name].address, ":6443")
        resolve_endpoint(Output.from_input(plan.endpoint) if plan.endpoint else leased)
        return graph

    def _connect(self, graph: Graph) -> None:
        """The API, then the CNI, then Ready nodes. No node is Ready before the CNI, so any other order would hang."""
        # A destroy starts here, so `protect` must too.
        name, plan, protect = self._prefix, self._plan, self._plan.spec.protect
        cluster = Output.all(graph.site.cluster, self.endpoint).apply(
            lambda known: known[0].model_copy(update={"endpoint": known[1]})
        )
        # After the workers too: the CNI's own pods may need them.
        joined = ResourceOptions(parent=self, depends_on=list(graph.members.values()), protect=protect)
        self.ready = access = once(
            f"{name}-access", "access", cluster.apply(lambda c: requests.Access(cluster=c)), joined
        )
        self._logins = access.stdout.apply(json.loads)
        self.kubeconfig = Output.all(self.endpoint, self._logins).apply(
            lambda known: kubeconfig(plan.spec.name, known[0], known[1]["kubernetes"])
        )
        if path := plan.spec.kubeconfig_path:
            ca = self._logins["kubernetes"]["ca"]
            save_login(
                name, "kubeconfig", plan.spec.name, path, plan.spec.kubeconfig_mode, ca, self.kubeconfig, self._own
            )
        self.provider = kubernetes.Provider(
            f"{name}-kubernetes",
            kubeconfig=self.kubeconfig,
            # Otherwise a new endpoint, or an unknown kubeconfig in a preview, replaces everything in the cluster.
            cluster_identifier=graph.site.id,
            opts=self._own,
        )
        self.addons = {}
        if cilium := plan.spec.addons.cilium:
            self.addons["cilium"] = CiliumAddon(
                f"{name}-cilium",
                cilium,
                merge(self._cilium_values(), cluster_values(plan)),
                # A destroy must not wait for the API to uninstall from a cluster that ends anyway.
                ResourceOptions(parent=self, providers=[self.provider], deleted_with=self._anchor, protect=protect),
            )
        if plan.spec.network.cni in ("cilium", "flannel"):
            names, timeout = [node.name for node in plan.nodes], max(node.boot_timeout for node in plan.nodes)
            request = cluster.apply(lambda known: requests.Ready(cluster=known, nodes=names, timeout=timeout))
            after = ResourceOptions(parent=self, depends_on=[access, *self.addons.values()], protect=protect)
            self.ready = once(f"{name}-ready", "ready", request, after)

    @abstractmethod
    def _anchor_request(self) -> requests.Anchor: ...

    @abstractmethod
    def _boot_image(self, node: Node, extension: str) -> BootImage: ...

    @abstractmethod
    def _needs(self, node: Node) -> Sequence[pulumi.Resource]: ...

    @abstractmethod
    def _account(self, node: Node) -> Output[Account] | None: ...

    @abstractmethod
    def _host_key(
        self, node: Node, address: Output[str], instance: Output[str], opts: ResourceOptions
    ) -> Output[str]: ...

    @abstractmethod
    def _setup(self, node: Node, mac: Output[str]) -> Output[requests.Setup]: ...

    @abstractmethod
    def _versions(self, node: Node) -> dict[str, pulumi.Input[str]]:
        """What its Node should show, by the fields of `nodeInfo`."""

    @abstractmethod
    def _cilium_values(self) -> dict[str, Any]: ...

    @abstractmethod
    def _outputs(self, control_planes: list[Output[str]]) -> dict[str, Any]: ...


def _read(record: str | None) -> Record:
    try:
        return Record.model_validate_json(record or "{}")
    except ValidationError:
        raise pulumi.RunError(
            "This Boatyard cannot read the stack's record. If a newer one wrote it, upgrade."
        ) from None


def _platform(kind: str, site: Site) -> Platform:
    # By name, so that a stack loads only the provider SDKs that it uses.
    platform: Platform = getattr(import_module(f".platforms.{kind}", __package__), kind.capitalize())(site)
    return platform


def _joined(ranges: Sequence[Net]) -> str:
    """As Kubernetes writes a dual-stack range."""
    return ",".join(map(str, ranges))
