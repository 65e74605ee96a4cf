"""What a step gets on stdin. State freezes the request of a delete, so this is a stored format: only add to it."""

from typing import Any, Literal

from pydantic import BaseModel


class Part(BaseModel, frozen=True, defer_build=True, hide_input_in_errors=True):
    pass


class Request(Part, frozen=True):
    format: Literal[1] = 1


class Roots(Part, frozen=True):
    """What the anchor makes, once."""

    distribution: Literal["talos", "k3s"] = "talos"
    id: str
    keys: str
    contract: str
    """What a new Boatyard must not change: the Talos series whose config format is used, or kube-vip's version."""


class Cluster(Part, frozen=True):
    name: str
    roots: Roots
    endpoint: str | None
    """None before DHCP has given the only control plane its address."""


class Login(Part, frozen=True):
    user: str = "root"
    port: int = 22
    private_key: str | None = None
    password: str | None = None
    own: bool = False
    """Whether the stack made the machine, and so gave it its own key."""
    host_key: str = ""


class Node(Part, frozen=True):
    name: str
    role: Literal["controlplane", "worker"]
    pool: str
    address: str | None
    mac: str | None = None
    max_unavailable: int
    drain_timeout: int
    boot_timeout: int
    ssh: Login = Login()

    @property
    def patience(self) -> int:
        """Seconds for what a running node does at once."""
        return min(self.boot_timeout, 60)

    def public(self) -> "Node":
        return self.model_copy(update={"ssh": self.ssh.model_copy(update={"private_key": None, "password": None})})


class Disk(Part, frozen=True):
    place: str
    size: int
    disposable: bool


class Shape(Part, frozen=True):
    """All that can disturb a machine, as in the record."""

    generation: int
    cluster: dict[str, str]
    fixed: dict[str, str]
    size: dict[str, str]
    disks: dict[str, Disk]


class Taint(Part, frozen=True):
    key: str
    value: str = ""
    effect: str


class TalosSetup(Part, frozen=True):
    version: str
    kubernetes_version: str
    schematic: str | None
    """None if the image is the user's own."""
    installer: str
    oldest_kubernetes: int
    """The lowest minor version that this Talos runs."""
    patches: list[str]
    """Ours first."""
    volumes: list[str] = []
    """The user volumes to wait for. Talos finishes booting without them."""


class Account(Part, frozen=True):
    keys: list[str]
    password_hash: str | None


class K3sSetup(Part, frozen=True):
    version: str
    download_url: str
    config: dict[str, Any]
    """Without the tokens and the server."""
    files: dict[str, str] = {}
    """By path. A change in these restarts k3s."""
    live_files: dict[str, str] = {}
    mounts: dict[str, str] = {}
    """Each data disk's device, by its mountpoint."""
    vip: str | None = None
    account: Account | None = None
    """Only on a machine that the stack made."""

    @property
    def kubernetes_version(self) -> str:
        return self.version


Setup = TalosSetup | K3sSetup


class Anchor(Request, frozen=True):
    distribution: Literal["talos", "k3s"] = "talos"
    contract: str
    keys: str | None
    """The user's own: a Talos secrets bundle, or a k3s token."""


class Channel(Request, frozen=True):
    name: str


class Contact(Request, frozen=True):
    cluster: Cluster
    node: Node
    machine: str
    """Changes when the machine may be a new one."""
    generation: int


class SavedLogin(Request, frozen=True):
    kind: Literal["kubeconfig", "talosconfig"]
    name: str
    ca: str
    """Tells this cluster from another of its name."""
    path: str


class Schematic(Request, frozen=True):
    factory: str
    text: str
    id: str


class Download(Request, frozen=True):
    url: str
    file: str
    """From the project's folder."""
    turn: str = ""


class Wanted(Part, frozen=True):
    stamp: str
    generation: int
    versions: dict[str, str]
    """By the field of a Node's `nodeInfo` that shows each."""


class Roster(Request, frozen=True):
    cluster: Cluster
    nodes: dict[str, Wanted]
    """In the plan's order."""
    protect: bool
    releases: list[str]
    """Our Helm releases in kube-system."""
    stamp: str


class Drain(Request, frozen=True):
    cluster: Cluster
    node: Node
    shape: Shape
    stamp: str
    protect: bool


class Seat(Request, frozen=True):
    cluster: Cluster
    node: Node


class Claim(Request, frozen=True):
    cluster: Cluster
    node: Node
    disks: list[str]
    generation: int


class Member(Request, frozen=True):
    cluster: Cluster
    node: Node
    shape: Shape
    labels: dict[str, str]
    taints: list[Taint]
    setup: Setup
    stamp: str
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
