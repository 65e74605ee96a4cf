"""A planned node as the Talos steps take it, and talosctl's offline opinion of it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .config.distributions import Talos
from .config.documents import documents
from .config.faults import Fault
from .config.stackfile import ENCRYPTED
from .plan.model import Node, Plan
from .render import factory
from .render.talos import patches
from .steps import requests, talos_config, tools
from .steps.waiting import Stop

_SINCE_1_10 = "UserVolumeConfig EthernetConfig PCIDriverRebindConfig"
_SINCE_1_11 = "RawVolumeConfig ExistingVolumeConfig SwapVolumeConfig ZswapConfig"
_SINCE_1_12 = (
    "HostnameConfig LinkConfig LinkAliasConfig Layer2VIPConfig DHCPv4Config DHCPv6Config BondConfig BridgeConfig "
    "VLANConfig ResolverConfig TimeSyncConfig RegistryMirrorConfig RegistryAuthConfig RegistryTLSConfig"
)
_FIRST_MINOR = {
    kind: minor for minor, kinds in enumerate((_SINCE_1_10, _SINCE_1_11, _SINCE_1_12), 10) for kind in kinds.split()
}
"""talosctl accepts these documents for any version, and an older node then refuses them."""


def settings(plan: Plan) -> Talos:
    assert plan.spec.talos, "a plan without faults has a distribution"
    return plan.spec.talos


def setup(plan: Plan, node: Node, contract: str, mac: str | None) -> requests.TalosSetup:
    return requests.TalosSetup(
        version=str(node.talos.version),
        kubernetes_version=str(settings(plan).kubernetes_version),
        schematic=factory.schematic_id(node) if factory.runs_schematic(node) else None,
        patches=patches(plan, node, contract, mac),
    )


def throwaway_config(plan: Plan, node: Node) -> str:
    """The node's machine config, with keys that open nothing."""
    cluster = _cluster(plan, talos_config.throwaway_keys())
    return talos_config.machine_config(cluster, node.role, setup(plan, node, cluster.roots.contract, node.mac))


def talos_faults(plan: Plan) -> Iterator[Fault]:
    try:
        tools.require_talosctl()
    except Stop as stop:
        yield Fault("talosctl", str(stop))
        return
    if not plan.spec.talos:
        return
    if keys := plan.spec.talos.secrets:
        yield from _keys_faults(plan, keys.get_secret_value())
    # Nodes that differ only in name and address get the same verdict, and our own patch has its tests.
    kinds = {(node.role, node.talos.version, repr(node.talos.patches)): node for node in reversed(plan.nodes)}
    patched = [node for node in kinds.values() if any(node.talos.patches)]
    if patched:
        talos_config.throwaway_keys()
    with ThreadPoolExecutor() as threads:
        yield from filter(None, threads.map(lambda node: _patch_fault(plan, node), patched))


def _cluster(plan: Plan, keys: str) -> requests.Cluster:
    roots = requests.Roots(id="", keys=keys, contract=settings(plan).version.series)
    return requests.Cluster(name=plan.spec.name, roots=roots, endpoint=plan.endpoint)


def _keys_faults(plan: Plan, keys: str) -> Iterator[Fault]:
    try:
        if keys != ENCRYPTED:
            documents(keys)
            for kind in ("talosconfig", "controlplane"):
                talos_config.generate(_cluster(plan, keys), kind)
    except (Stop, ValueError):
        yield Fault("talos.secrets", "is not a secrets bundle. Give the whole output of `talosctl gen secrets`.")


def _patch_fault(plan: Plan, node: Node) -> Fault | None:
    paths = [
        f"{path}talos.patches[{index}]"
        for path, layer in node.layers
        for index in range(len(getattr(getattr(layer, "talos"), "patches", ())))  # noqa: B009
    ]
    version = node.talos.version or settings(plan).version
    for path, patch in zip(paths, node.talos.patches, strict=True):
        for kind in (str(document.get("kind")) for document in patch):
            if (minor := _FIRST_MINOR.get(kind, 0)) > version.minor:
                return Fault(path, f"{kind} needs Talos 1.{minor}, not {version}. Use the `machine` fields instead.")

    def verdict(count: int) -> str | None:
        talos = node.talos.model_copy(update={"patches": node.talos.patches[:count]})
        try:
            throwaway_config(plan, replace(node, talos=talos))
        except Stop as refusal:
            return str(refusal)
        return None

    if not (problem := verdict(len(paths))):
        return None
    # A later patch may mend an earlier one, so the culprit is the first after which the verdict is the final one.
    if not (count := next(count for count in range(len(paths) + 1) if verdict(count) == problem)):
        return None  # The cause lies outside the patches, and has its own fault.
    if ENCRYPTED in repr(node.talos.patches[count - 1]):
        return Fault(paths[count - 1], "holds secrets, so only `pulumi preview` can check it.", warning=True)
    return Fault(
        paths[count - 1], f"talosctl refuses it for a {node.role} node: {problem}. Fix it, or move it to a pool."
    )
