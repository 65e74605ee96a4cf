"""What `talosctl get` finds on a node."""

import json

from .descriptors import message

# Each type, with its namespace and further names.
_TYPES = {
    "MachineStatuses.runtime.talos.dev": ("runtime", "machinestatus"),
    "HostnameStatuses.net.talos.dev": ("network", "hostname"),
    "AddressStatuses.net.talos.dev": ("network", "addresses"),
    "LinkStatuses.net.talos.dev": ("network", "links"),
    "VolumeStatuses.block.talos.dev": ("runtime", "volumestatus"),
    "Disks.block.talos.dev": ("runtime", "disk"),
    "ExtensionStatuses.runtime.talos.dev": ("runtime", "extensions"),
    "Services.v1alpha1.talos.dev": ("runtime", "service"),
    "KubeletSpecs.kubernetes.talos.dev": ("k8s", "kubeletspec"),
    **{
        f"{part}Configs.kubernetes.talos.dev": ("controlplane", "")
        for part in ("APIServer", "ControllerManager", "Scheduler")
    },
    "MachineConfigs.config.talos.dev": ("config", "machineconfig mc"),
}


def _specs(node, kind):
    match kind:
        case "MachineStatuses":
            return {"machine": {"stage": node.stage, "status": {"ready": bool(node.kubelet and node.kubelet.ready)}}}
        case "HostnameStatuses":
            return {"hostname": {"hostname": node.config.hostname if node.config else "talos-unnamed"}}
        case "AddressStatuses":
            cards = {"127.0.0.1/8": "lo"} | dict.fromkeys(map(str, node.addresses), "enp2s0")
            return {f"{link}/{address}": {"address": address, "linkName": link} for address, link in cards.items()}
        case "LinkStatuses":
            macs = {"enp1s0": node.hardware.get("spareCard"), "enp2s0": node.hardware["mac"], "lo": "00:00:00:00:00:00"}
            return {link: {"hardwareAddr": mac} for link, mac in macs.items() if mac}
        case "Disks":
            unlisted = ("folder", "symlinks") if node.system["version"].startswith("v1.9.") else ("folder",)
            return {
                disk["dev_path"].removeprefix("/dev/"): {key: v for key, v in disk.items() if key not in unlisted}
                | {"pretty_size": f"{disk['size'] // 10**9} GB", "readonly": False, "cdrom": False}
                for disk in node.disks
            }
        case "VolumeStatuses":
            names = [document["name"] for document in node.config.extra if document["kind"] == "UserVolumeConfig"]
            waiting = {"phase": "waiting", "errorMessage": "no disks matched selector for volume"}
            return {f"u-{name}": {"phase": "ready"} if name in node.mounted else waiting for name in names}
        case "ExtensionStatuses":
            versions = {name.partition("/")[2]: "1.0" for name in node.system["extensions"]}
            listed = enumerate((versions | {"schematic": node.system["schematic"]}).items())
            return {str(index): {"metadata": {"name": name, "version": version}} for index, (name, version) in listed}
        case "Services":
            etcd = node.control_plane
            return {"etcd": {"running": etcd.started, "healthy": etcd.healthy()}} if etcd else {}
        case "KubeletSpecs":
            return {"kubelet": {"image": node.config.machine["kubelet"]["image"]}}
        case "APIServerConfigs" | "ControllerManagerConfigs" | "SchedulerConfigs":
            return {"config": {}}
        case "MachineConfigs":
            return {"v1alpha1": node.config.text} if node.config else {}
    raise LookupError(kind)


def _resource(namespace, kind, name, version="1", **spec):
    about = {"namespace": namespace, "type": kind, "id": name, "version": version, "phase": "running"}
    return message("cosi.resource.Resource", metadata=about, spec=spec)


def _definition(kind):
    namespace, aliases = _TYPES[kind]
    plural = kind.partition(".")[0]
    spec = message(
        "cosi.resource.meta.ResourceDefinitionSpec",
        resource_type=kind,
        display_type=plural,
        default_namespace=namespace,
        all_aliases=[plural.lower(), *aliases.split()],
    )
    return _resource("meta", "ResourceDefinitions.meta.cosi.dev", kind.lower(), proto_spec=spec.SerializeToString())


def listing(node, kind):
    if kind == "ResourceDefinitions.meta.cosi.dev":
        return list(map(_definition, _TYPES))
    specs = _specs(node, kind.partition(".")[0])
    version = node.config.pods_version if _TYPES[kind][0] == "controlplane" else "1"
    return [_resource(_TYPES[kind][0], kind, name, version, yaml_spec=json.dumps(spec)) for name, spec in specs.items()]
