"""Where machines come from. A platform turns a planned node into a machine with an address."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import pulumi

from ..plan.model import Node, Plan
from ..plan.record import Record
from ..plan.turns import Turns
from ..render.cloud_init import Account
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
    last: Record
    id: pulumi.Output[str]
    """Made by the anchor. It marks hypervisor objects as this cluster's."""
    cluster: pulumi.Output[requests.Cluster]
    turns: pulumi.Output[Turns]
    boot_image: Callable[[Node, str], BootImage]
    """The image for a node that has none of the user's own, as `qcow2` or `iso`."""
    account: Callable[[Node], pulumi.Output[Account] | None]
    """The login for cloud-init to make on a VM, if the system has logins."""
    host_key: Callable[[Node, pulumi.Output[str], pulumi.Output[str], pulumi.ResourceOptions], pulumi.Output[str]]
    """The key that a node proves itself with, from its address and its machine's instance. It may be empty."""


@dataclass(frozen=True)
class Machine:
    address: pulumi.Output[str]
    mac: pulumi.Output[str]
    instance: pulumi.Output[str]
    """Changes when the machine is made anew. Whatever uses it waits for the machine."""
    host_key: pulumi.Output[str]


class Platform(Protocol):
    def machine(self, node: Node, opts: pulumi.ResourceOptions) -> Machine:
        """Every resource that can disturb the node must take `opts`, which holds it behind the node's drain."""


def step_node(node: Node, address: str | None = None, mac: str | None = None, host_key: str = "") -> requests.Node:
    return requests.Node(
        name=node.name,
        role=node.role,
        pool=node.pool,
        address=address or node.address,
        mac=mac or node.mac,
        max_unavailable=node.max_unavailable,
        drain_timeout=node.drain_timeout,
        boot_timeout=node.boot_timeout,
        ssh=requests.Login(
            user=node.user,
            port=node.ssh.port,
            private_key=node.private_key,
            # A VM takes the stack's key, so its password need never be sent.
            password=node.ssh.password.get_secret_value() if node.ssh.password and not node.is_vm else None,
            own=node.is_vm,
            host_key=host_key,
        ),
    )


def refuse_strangers(site: Site, found: Sequence[str]) -> None:
    """`found` are VMs with the name of one of our nodes, and without our mark."""
    if found:
        raise pulumi.RunError(
            f"These VMs have the names of this stack's nodes, but it did not make them: {'; '.join(found)}. If the "
            "stack's state was lost, bring it back with `pulumi stack import`. Otherwise delete them, or change "
            f"`name`, which is {site.plan.spec.name}."
        )


def provider_name(site: Site, node: Node) -> str:
    return f"{site.name}-{node.platform}" + (f"-{short_hash(node.own_connection)}" if node.own_connection else "")


def short_hash(*parts: str | None) -> str:
    """For the names of resources that nodes share. Those are a stored format, so this must never change."""
    return hashlib.sha256("\n".join(part or "" for part in parts).encode()).hexdigest()[:8]
