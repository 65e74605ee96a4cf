"""A pool's nodes, each as `drain -> machine -> seat -> member`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi import Output, ResourceOptions
from pulumi_command import local

from .commands import step
from .plan.model import Node
from .plan.record import Record
from .platforms import Machine, Platform, Site, step_node
from .steps import requests


@dataclass
class Graph:
    """What the pools of one cluster share."""

    site: Site
    record: Record
    """As it will be after this run."""
    anchor: pulumi.Resource
    platforms: Mapping[str | None, Platform]
    setup: Callable[[Node, Output[str]], Output[requests.Setup]]
    """What the distribution makes of a node, given its MAC."""
    needs: Callable[[Node], Sequence[pulumi.Resource]]
    """What must be done before a node can install."""
    endpoint: Output[str]
    found: pulumi.Resource
    joins: dict[str, Output[requests.Member]]
    machines: dict[str, Machine] = field(default_factory=dict)
    members: dict[str, local.Command] = field(default_factory=dict)


class NodePool(pulumi.ComponentResource):
    """Made by a cluster for each of its pools. No node's URN holds the pool's name, so a pool can be renamed."""

    machines: dict[str, Machine]
    members: dict[str, local.Command]
    """Depend on these to wait for a node. Depending on the pool itself can make a cycle."""

    def __init__(self, name: str, nodes: Sequence[Node], graph: Graph, opts: ResourceOptions | None = None) -> None:
        super().__init__("boatyard:index:NodePool", name, None, opts)
        for node in nodes:
            self._add(node, graph)
        self.machines = {node.name: graph.machines[node.name] for node in nodes}
        self.members = {node.name: graph.members[node.name] for node in nodes}
        self.register_outputs({})

    def _add(self, node: Node, graph: Graph) -> None:
        site, record = graph.site, graph.record.nodes[node.name]
        name = f"{site.name}-{node.name}"
        shape = requests.Shape.model_validate(record.model_dump() | {"cluster": graph.record.fixed})
        protect = site.plan.spec.protect
        # The order comes from the roster and only makes edges. In an input, it would show every node as changing.
        ahead = site.turns.apply(lambda turns: [graph.members[other] for other in turns.ahead[node.name]])
        turn = site.turns.apply(
            lambda turns: [graph.members[other] for other in turns.ahead[node.name] if node.name not in turns.new]
        )

        request = site.cluster.apply(
            lambda cluster: requests.Drain(
                cluster=cluster, node=step_node(node), shape=shape, stamp=record.stamp, protect=protect
            )
        )
        drain = step(f"{name}-drain", "drain", request, ResourceOptions(parent=self, depends_on=turn), remembers=True)
        behind = ResourceOptions(parent=self, depends_on=[drain], protect=protect)
        machine = graph.platforms[node.platform].machine(node, behind)

        def join(known: dict[str, Any]) -> requests.Member:
            return requests.Member(
                cluster=known["cluster"].model_copy(update={"endpoint": known["endpoint"]}),
                node=step_node(node, known["address"], known["mac"], known["host_key"]),
                shape=shape,
                labels=node.labels,
                taints=[requests.Taint(**taint._asdict()) for taint in node.all_taints],
                setup=known["setup"],
                stamp=record.stamp,
                turn=f"{known['drain']} {known['instance']}",
            )

        setup = graph.setup(node, machine.mac)
        parts = Output.all(
            cluster=site.cluster, endpoint=graph.endpoint, setup=setup, drain=drain.stdout, **vars(machine)
        )
        graph.machines[node.name] = machine
        joining = parts.apply(join)
        # On destroy the anchor goes too, and no node needs to leave a cluster that ends.
        seat = step(
            f"{name}-seat",
            None,
            joining.apply(lambda known: requests.Seat(cluster=known.cluster, node=known.node)),
            ResourceOptions(parent=self, deleted_with=graph.anchor, protect=protect),
            delete="leave",
        )
        # A create that fails leaves nothing in the state. So the seat comes first: a node may join and then fail.
        graph.joins[node.name] = seat.id.apply(lambda _: joining)
        needs = graph.needs(node)
        after = ahead.apply(lambda members: [seat, graph.found, *needs, *members])
        opts = ResourceOptions(parent=self, depends_on=after, protect=protect)
        graph.members[node.name] = step(f"{name}-member", "member", joining, opts)
