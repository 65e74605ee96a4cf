"""A planned node as the Talos steps take it, and talosctl's offline opinion of it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

from .config.distributions import Talos
from .config.documents import documents
from .config.faults import Fault
from .config.stackfile import ENCRYPTED
from .plan.model import Node, Plan
from .plan.talos_faults import KUBERNETES_MINORS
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
        schematic=None if node.own_system or node.talos.installer_image else factory.schematic_id(node),
        installer=factory.installer(node),
        oldest_kubernetes=KUBERNETES_MINORS.get((node.talos.version or settings(plan).version).series, range(1))[0],
        patches=patches(plan, node, contract, mac),
        volumes=[disk.name for disk in node.data_disks if contract != "1.9"],
    )


def throwaway_config(plan: Plan, node: Node) -> str:
    """The node's machine config, with keys that open nothing."""
    cluster = _cluster(plan, talos_config.throwaway_keys())
    return talos_config.machine_config(cluster, node.role, setup(plan, node, cluster.roots.contract, node.mac))


def faults(plan: Plan) -> Iterator[Fault]:
    try:
        tools.require_talosctl()
    except Stop as stop:
        yield Fault("talosctl", str(stop))
        return
    if keys := settings(plan).secrets:
        yield from _keys_faults(plan, keys.get_secret_value())
    # Nodes that differ only in name and address get the same verdict, and our own patch has its tests.
    kinds = {(node.role, node.talos.version, *node.setters("talos.patches")): node for node in reversed(plan.nodes)}
    if patched := [node for node in kinds.values() if any(node.talos.patches)]:
        talos_config.throwaway_keys()
        with ThreadPoolExecutor() as threads:
            yield from chain.from_iterable(threads.map(lambda node: list(_patch_faults(plan, node)), patched))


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


def _patch_faults(plan: Plan, node: Node) -> Iterator[Fault]:
    blocks = [(path, getattr(layer, "talos", None)) for path, layer in node.layers]
    paths = [f"{path}talos.patches[{index}]" for path, block in blocks if block for index in range(len(block.patches))]
    texts, version = list(node.talos.patches), node.talos.version or settings(plan).version
    for index, text in enumerate(texts):
        for kind in (str(document.get("kind")) for document in documents(text)):
            if (minor := _FIRST_MINOR.get(kind, 0)) > version.minor:
                texts[index] = ""
                yield Fault(paths[index], f"{kind} needs Talos 1.{minor}, not {version}. Use the `machine` fields.")

    def verdict(count: int) -> str | None:
        try:
            throwaway_config(plan, replace(node, talos=node.talos.model_copy(update={"patches": texts[:count]})))
        except Stop as refusal:
            return str(refusal)
        return None

    while problem := verdict(len(texts)):
        # A later patch may mend an earlier one, so the culprit is the first after which the verdict is the final one.
        index = next((count for count in range(len(texts)) if verdict(count) == problem), len(texts)) - 1
        if index < 0:
            return  # The cause lies outside the patches, and has its own fault.
        if ENCRYPTED in texts[index] and "unknown keys" not in problem:
            yield Fault(paths[index], "holds secrets, so only `pulumi preview` can check it.", warning=True)
        else:
            yield Fault(
                paths[index], f"talosctl refuses it for a {node.role} node: {problem}. Fix it, or move it to a pool."
            )
        texts[index] = ""
