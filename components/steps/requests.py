"""What a step gets on stdin. State freezes the request of a delete, so this is a stored format: only add to it."""

from typing import Literal

from pydantic import BaseModel


class Part(BaseModel, frozen=True, defer_build=True, hide_input_in_errors=True):
    pass


class Request(Part, frozen=True):
    format: Literal[1] = 1


class Roots(Part, frozen=True):
    """What the anchor makes, once."""

    distribution: Literal["talos"] = "talos"
    id: str
    keys: str
    contract: str


class Cluster(Part, frozen=True):
    name: str
    roots: Roots
    endpoint: str | None
    """None before DHCP has given the only control plane its address."""


class Node(Part, frozen=True):
    name: str
    role: Literal["controlplane", "worker"]
    pool: str
    address: str | None
    mac: str | None = None
    max_unavailable: int
    drain_timeout: int
    boot_timeout: int


class Shape(Part, frozen=True):
    fixed: dict[str, str]
    size: dict[str, str]


class Taint(Part, frozen=True):
    key: str
    value: str = ""
    effect: str


class TalosSetup(Part, frozen=True):
    version: str
    kubernetes_version: str
    schematic: str | None
    """None if the image is the user's own."""
    patches: list[str]
    """Ours first."""
    volumes: list[str] = []
    """The user volumes to wait for. Talos finishes booting without them."""


class Anchor(Request, frozen=True):
    contract: str
    keys: str | None


class Schematic(Request, frozen=True):
    factory: str
    text: str
    id: str


class Download(Request, frozen=True):
    url: str
    file: str
    """From the project's folder."""
    turn: str = ""


class Roster(Request, frozen=True):
    cluster: Cluster
    stamps: dict[str, str]
    """The wanted nodes, in the plan's order."""


class Drain(Request, frozen=True):
    cluster: Cluster
    node: Node
    shape: Shape
    stamp: str


class Claim(Request, frozen=True):
    cluster: Cluster
    node: Node
    disks: list[str]


class Member(Request, frozen=True):
    cluster: Cluster
    node: Node
    shape: Shape
    labels: dict[str, str]
    taints: list[Taint]
    setup: TalosSetup
    turn: str = ""
    """Changes whenever `drain` has run or the machine is another, so that the step runs too."""


class Found(Request, frozen=True):
    first: Member
    peers: list[Node]


class Access(Request, frozen=True):
    cluster: Cluster


class Ready(Request, frozen=True):
    cluster: Cluster
    nodes: list[str]
    timeout: int
