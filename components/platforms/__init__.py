"""Where machines come from. A platform turns a planned node into a machine with an address."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import pulumi

from ..plan.model import Node, Plan
from ..plan.turns import Turns
from ..steps import requests


@dataclass(frozen=True)
class BootImage:
    url: str
    prepared_by: Sequence[pulumi.Resource]
    """What must be done before the URL answers."""


@dataclass(frozen=True)
class Site:
    """What a platform knows of the cluster."""

    name: str
    """Starts the name of every Pulumi resource."""
    parent: pulumi.Resource
    plan: Plan
    recorded: frozenset[str]
    """The nodes that the last successful run had."""
    id: pulumi.Output[str]
    """Made by the anchor. It marks hypervisor objects as this cluster's."""
    cluster: pulumi.Output[requests.Cluster]
    turns: pulumi.Output[Turns]
    boot_image: Callable[[Node, str], BootImage]
    """A node's image, as `qcow2` or `iso`."""


@dataclass(frozen=True)
class Machine:
    address: pulumi.Output[str]
    mac: pulumi.Output[str]
    instance: pulumi.Output[str]
    """Changes when the machine is made anew. Whatever uses it waits for the machine."""


class Platform(Protocol):
    def machine(self, node: Node, opts: pulumi.ResourceOptions) -> Machine:
        """Every resource that can disturb the node must take `opts`, which holds it behind the node's drain."""


def step_node(node: Node, address: str | None = None, mac: str | None = None) -> requests.Node:
    return requests.Node(
        name=node.name,
        role=node.role,
        pool=node.pool,
        address=address or node.address,
        mac=mac or node.mac,
        max_unavailable=node.max_unavailable,
        drain_timeout=node.drain_timeout,
        boot_timeout=node.boot_timeout,
    )


def provider_name(site: Site, node: Node) -> str:
    return f"{site.name}-{node.platform}" + (f"-{short_hash(node.own_connection)}" if node.own_connection else "")


def short_hash(*parts: str | None) -> str:
    """For the names of resources that nodes share. Those are a stored format, so this must never change."""
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:8]
