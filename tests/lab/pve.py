"""A Proxmox cluster: fakepve, with the gaps filled that the real provider falls into. A started VM is a lab machine."""

import asyncio
import hashlib
import re
import uuid
from urllib.parse import unquote, urlsplit
from urllib.request import urlopen

from aiohttp import web
from fakepve import FakePve, PveError, TaskError
from fakepve.qemu import DRIVE_KEY, NEW_DISK, drives_of, join_drive, split_drive, with_mac
from fakepve.server import USER, ok, params

from . import expose, images, keep_secret
from .machines import disk
from .site import listed

GIB = 1024**3
FOREIGN_VM = 9999
PRIVILEGES = (
    "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit Mapping.Use Pool.Allocate "
    "Pool.Audit SDN.Use Sys.AccessNetwork Sys.Audit VM.Allocate VM.Audit VM.Config.CDROM VM.Config.CPU "
    "VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options "
    "VM.Clone VM.GuestAgent.Audit VM.Migrate VM.PowerMgmt"
)
"""All that the lab's token has. The README asks users for the same."""


def _options(text):
    return dict(part.partition("=")[::2] for part in str(text).split(","))


class Pve(FakePve):
    def __init__(self, site, machines, network):
        nodes, self.machines, self.bridge = site.on("proxmox"), machines, network.bridge
        self.endpoint = urlsplit(nodes[0].get("proxmox", "endpoint", default="https://pve.lab.test:8006").strip())
        super().__init__(host=network.name(self.endpoint.hostname), port=self.endpoint.port or 443)
        self.files, self.nodes, self.mappings, self.busy = network.certificate(self.endpoint.hostname), {}, set(), set()
        given = nodes[0].get("proxmox", "apiToken")
        self.token = given if isinstance(given, str) else f"boatyard@pve!lab={uuid.uuid4()}"
        name, _, secret = self.token.partition("=")
        keep_secret(secret)
        self.apitokens[name] = secret
        self.grant(name, "/", *PRIVILEGES.split())
        for node in nodes:
            self._provide(node)
        self.add_vm(FOREIGN_VM, "not-ours", node=next(iter(self.nodes), "pve"), config={"memory": 512})

    def _provide(self, node):
        """The hosts, datastores, pools, mappings and ISO that the stack expects to exist."""
        for host in listed(node.get("proxmox", "hosts")) + listed(node.get("proxmox", "host")):
            self.add_node(host)
            self.mappings |= {(mapping, host) for mapping in listed(node.get("proxmox", "pciMappings"))}
        data = [spec.get("datastore") for spec in node.get("dataDisks", default={}).values()]
        for name in filter(None, [node.get("proxmox", "datastore"), *data]):
            self.storages.setdefault(name, {**self.storages["local-lvm"], "files": set(), "volumes": {}})
        store, _, iso = node.get("proxmox", "iso", default="").partition(":iso/")
        for name in (node.get("proxmox", "imageDatastore", default="local"), *[store] * bool(iso)):
            files = self.storages.setdefault(name, {"type": "dir", "active": 1, "files": set(), "path": f"/{name}"})
            files["content"] = "iso,import,images"
        if iso:
            self.store_file(store, iso, GIB)
            self._qm_volume(f"{store}:iso/{iso}")["holds"] = images.own(node, agent=True)
        if template := node.get("proxmox", "template"):
            self._template(node, template.strip(), agent=True)
            self._template(node, "no-agent", agent=False)
        if pool := node.get("proxmox", "resourcePool"):
            self.pools.setdefault(pool, set())

    def _template(self, node, name, agent):
        if any(name in (vm.name, str(vm.vmid)) for vm in self.vms):
            return
        vmid, slot = (
            int(name) if name.isdigit() else 9000 + len(self.vms),
            node.get("proxmox", "templateDisk") or "scsi0",
        )
        volume, _ = self._qm_alloc("local-lvm", vmid, "raw", 3 * GIB)
        self._qm_volume(volume)["holds"] = images.own(node, agent)
        drives = {slot: f"{volume},size=3G", "ide2": self._qm_new_drive(vmid, "ide2", "local-lvm:cloudinit", None)[0]}
        config = drives | {"memory": 2048, "agent": "enabled=1", "net0": with_mac("virtio,bridge=vmbr0")}
        self.add_vm(vmid, "template" if name.isdigit() else name, next(iter(self.nodes)), config=config, template=True)

    async def begin(self):
        await self.start(*self.files)
        return {"PROXMOX_VE_ENDPOINT": self.endpoint.geturl(), "PROXMOX_VE_API_TOKEN": self.token}

    # What the lab asks of a hypervisor.

    def _vm_of(self, machine):
        return next(vm for vm in self.vms if vm.name == self.machines.prefix + machine.name)

    def reported(self, machine):
        if machine.said.get("agent"):
            card = {"ip-address": machine.said["address"], "ip-address-type": "ipv4", "prefix": 24}
            loop = {"ip-address": "127.0.0.1", "ip-address-type": "ipv4", "prefix": 8}
            interfaces = [
                {"name": "lo", "hardware-address": "00:00:00:00:00:00", "ip-addresses": [loop]},
                {"name": "eth0", "hardware-address": machine.hardware["mac"], "ip-addresses": [card]},
            ]
            self._vm_of(machine).agent = {"interfaces": interfaces}

    async def power(self, machine, on):
        vm = self._vm_of(machine)
        vm.status = vm.qmpstatus = "running" if on else "stopped"
        if on:
            await self._boot(vm)

    async def boot_again(self, machine):
        """With the disks that were hot-plugged since."""
        await self._boot(self._vm_of(machine))

    async def remove(self, machine):
        vm = self._vm_of(machine)
        await self._qm_destroy({"node": vm.node, "vmid": vm.vmid}, "root@pam")

    async def inventory(self):
        vms = [f"vm {vm.vmid} {vm.name} on {vm.node}" for vm in self.vms]
        return vms + [f"volume {name}:{v}" for name, store in self.storages.items() for v in store.get("volumes", ())]

    # Power.

    async def task(self, node, ttype, tid, user, body, vm=None, **more):
        async def run():
            machine = vm and self.machines.all.get(vm.name.removeprefix(self.machines.prefix))
            if (
                ttype == "qmshutdown"
                and machine
                and machine.hardware["agentPort"]
                and machine.said.get("agent") is False
            ):
                raise TaskError("QEMU Guest Agent is not running - VM quit/powerdown failed - got timeout")
            if ttype in ("qmstop", "qmshutdown", "qmreboot", "qmreset"):
                vm.agent = None
                await self.machines.stop(vm.name, "hypervisor")
            said = await body()
            if ttype == "qmclone":
                self._copy_disks(self.vm(int(tid)), vm)
            if ttype in ("qmstart", "qmreboot", "qmreset"):
                await self._boot(vm)
            return said

        return await super().task(node, ttype, tid, user, run, vm=vm, **more)

    async def _boot(self, vm):
        config, disks, iso = vm.config, [], None
        devices = [_options(value).get("mapping") for key, value in config.items() if key.startswith("hostpci")]
        if missing := [mapping for mapping in devices if (mapping, vm.node) not in self.mappings]:
            vm.status = vm.qmpstatus = "stopped"
            raise TaskError(f"PCI device mapping not found for '{missing[0]}'")
        order = _options(config.get("boot")).get("order", "").split(";")
        for key, volume, options in drives_of(config):
            stored = self._qm_volume(volume) or {}
            if options.get("media") == "cdrom":
                iso = (key, stored["holds"]) if "holds" in stored and key in order else iso
            elif key.startswith(("scsi", "virtio", "sata")):
                link = f"/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-{key}"
                identity = stored.setdefault("identity", uuid.uuid4().hex)
                disks.append(disk(identity, "", stored["size"], [link], stored.get("holds")))
        # Linux names disks in the order that they answer, which need not be that of their slots.
        for letter, drive in zip("abcdefghijklmnop", reversed(disks), strict=False):
            drive["dev_path"] = f"/dev/sd{letter}"
        drive = any("cloudinit" in volume for _, volume, _ in drives_of(config))
        hardware = {
            "mac": re.search(r"(\w\w:){5}\w\w", config.get("net0", "") + " 02:00:00:00:00:01")[0].lower(),
            "bridge": self.bridge,
            "disks": disks,
            "iso": iso and iso[1],
            "isoFirst": bool(iso) and order[0] == iso[0],
            "cloudInit": _cloud_init(config) if drive else None,
            "oldCpu": bool(re.search(r"(qemu|kvm)64", config.get("cpu", "kvm64"))),
            "agentPort": _options(config.get("agent")).get("enabled") == "1",
            "gpu": bool(devices),
        }
        await self.machines.boot(vm.name, hardware, self)

    # Storage.

    async def _download_url(self, request):
        name, _ = self._file_storage(request, "download")
        node, user, values = request.match_info["node"], request[USER], self._verify(request, await params(request))
        self.require(user, f"/storage/{name}", "Datastore.AllocateTemplate")
        self.require(user, f"/nodes/{node}", "Sys.AccessNetwork")
        volume = f"{name}:{values['content']}/{values['filename']}"

        async def download():
            if self._qm_volume(volume):
                raise TaskError(f"refusing to override existing file '{values['filename']}'")
            data = await _fetch(values["url"], TaskError)
            self.store_file(name, values["filename"], len(data), values["content"])
            self._qm_volume(volume).update(holds=images.unpack(data), host=node)

        return ok(await self.task(node, "download", name, user, download))

    async def _url_metadata(self, values, user):
        data = await _fetch(values["url"], lambda message: PveError(500, message))
        return {"filename": values["url"].rpartition("/")[2], "size": len(data)}

    async def _qm_create(self, values, user):
        drives = [split_drive(value) for key, value in values.items() if DRIVE_KEY.match(key)]
        for source in (options.get("import-from", volume) for volume, options in drives):
            if (self._qm_volume(source) or {}).get("host", values["node"]) != values["node"]:
                raise PveError(500, f"volume '{source}' does not exist on {values['node']}")
        stores = {volume.partition(":")[0] for volume, _ in drives if NEW_DISK.match(volume)}
        return await self._locking(stores, super()._qm_create, values, user)

    async def _qm_clone(self, values, user):
        self.require(user, f"/vms/{values['vmid']}", "VM.Clone")
        return await self._locking({values.get("storage")}, super()._qm_clone, values, user)

    def _copy_disks(self, source, clone):
        for key, volume, _ in drives_of(source.config):
            if "cloudinit" in volume:
                clone.config[key] = self._qm_new_drive(clone.vmid, key, "local-lvm:cloudinit", None)[0]
            elif holds := (self._qm_volume(volume) or {}).get("holds"):
                self._qm_volume(split_drive(clone.config[key])[0])["holds"] = holds

    async def _migrate(self, values, user):
        vm = self.find(values["node"], values["vmid"])
        self.require(user, f"/vms/{vm.vmid}", "VM.Migrate")
        if values["target"] not in self.nodes or (vm.status == "running" and not values.get("online")):
            raise PveError(500, "no such cluster node, or can't migrate running VM without --online")
        return await self.migrate(vm.vmid, values["target"], 0.1, user)

    async def _locking(self, stores, call, values, user):
        """A real create or clone holds its datastore's lock for so long that others time out on it."""
        if stores & self.busy:
            return await self.task(values["node"], "qmcreate", values["vmid"], user, _lock_timeout)
        self.busy |= stores
        try:
            await asyncio.sleep(0.2)
            return await call(values, user)
        finally:
            self.busy -= stores

    def _qm_new_drive(self, vmid, key, value, default):
        volume, options = split_drive(value)
        store, _, size = volume.partition(":")
        if size == "cloudinit":
            entry = {"content": "images", "format": "raw", "size": 4 * 1024**2, "vmid": vmid}
            self.storages[store].setdefault("volumes", {})[f"vm-{vmid}-cloudinit"] = entry
            return f"{store}:vm-{vmid}-cloudinit,media=cdrom", [f"{store}:vm-{vmid}-cloudinit"]
        if not (source := options.pop("import-from", None)):
            return super()._qm_new_drive(vmid, key, value, default)
        if not (image := self._qm_volume(source)) or image["content"] != "import":
            raise PveError(500, f"cannot import from '{source}'")
        value, made = super()._qm_new_drive(vmid, key, join_drive(f"{store}:1", options), default)
        self._qm_volume(made[0])["holds"] = image["holds"]
        return value, made

    async def _resize(self, values, user):
        vm = self.find(values["node"], values["vmid"])
        volume, options = split_drive(vm.config[values["disk"]])
        size = int(values["size"].removesuffix("G")) * (GIB if values["size"].endswith("G") else 1)
        if size < self._qm_volume(volume)["size"]:
            raise PveError(500, "shrinking disks is not supported")

        async def grow():
            self._qm_volume(volume)["size"] = size
            vm.config[values["disk"]] = join_drive(volume, options | {"size": f"{size // GIB}G"})

        return await self.task(vm.node, "resize", vm.vmid, user, grow, vm=vm)

    # The API's manners.

    def _routes_lab(self):
        return [
            ("PUT", "/nodes/{node}/qemu/{vmid}/resize", self._resize),
            ("POST", "/nodes/{node}/qemu/{vmid}/migrate", self._migrate),
            ("GET", "/nodes/{node}/query-url-metadata", self._url_metadata),
            ("GET", "/cluster/ha/resources/{sid}", self._no_ha),
            ("GET", "/cluster/nextid", self._next_id),
        ]

    async def _no_ha(self, values, user):
        self.require(user, "/", "Sys.Audit")
        raise PveError(500, f"no such resource '{values['sid']}'")

    async def _next_id(self, values, user):
        if self.vm(wanted := int(values.get("vmid") or max(vm.vmid for vm in self.vms) + 1)):
            raise PveError(400, "Parameter verification failed.", {"vmid": f"VM {wanted} already exists"})
        return str(wanted)

    def _register_stateful(self, router, prefixes):
        super()._register_stateful(router, prefixes)
        path = "/nodes/{node}/qemu/{vmid}"  # The provider deletes it with a slash at the end.
        router.add_delete(f"/api2/json{path}/", self._stateful_handler(path, self._qm_destroy))

    async def _generic(self, request):
        raise PveError(501, f"the lab does not model {request.method} {request.path}")

    def _verify(self, request, values, **options):
        checked = super()._verify(request, values, **options)
        values |= {key: checked[key] for key in values.keys() & checked.keys()}  # Numbers must be stored as numbers.
        return checked

    async def _config_get(self, request):
        """Proxmox shows pending values as if they were in force."""
        vm = self._vm(request, "VM.Audit")
        config = {key: str(v) if key == "memory" else v for key, v in (vm.config | vm.pending).items() if v is not None}
        return web.json_response({"data": config | {"digest": vm.digest()}})

    async def _apply_config(self, vm, user, values):
        values = {key: with_mac(value) if re.fullmatch(r"net\d+", key) else value for key, value in values.items()}
        for key in filter(DRIVE_KEY.match, list(values)):
            values[key] = values[key].removeprefix("file=").rstrip(",")  # Proxmox stores the short form.
            if NEW_DISK.match(volume := split_drive(values[key])[0]) or volume.endswith(":cloudinit"):
                values[key] = self._qm_new_drive(vm.vmid, key, values[key], None)[0]
        await super()._apply_config(vm, user, values)
        for key in [key for key, value in vm.pending.items() if value and re.match(r"(scsi|net)\d", key)]:
            vm.config[key] = vm.pending.pop(key)  # These are hot-plugged.


def _cloud_init(config):
    """As Proxmox writes it, with the keys unquoted, and an instance id that changes whenever any of it does."""
    first, keys = _options(config.get("ipconfig0", "ip=dhcp")), unquote(config.get("sshkeys", "")).splitlines()
    lines = ["#cloud-config", f"hostname: {config['name']}", "manage_etc_hosts: true", "chpasswd: {expire: false}"]
    lines += [f"{key}: {config[f'ci{key}']}" for key in ("user", "password") if f"ci{key}" in config]
    text = "\n".join([*lines, "users: [default]", "ssh_authorized_keys:", *(f"  - {key}" for key in keys), ""])
    expose("cloud-init data", text)
    instance = hashlib.sha1(f"{text}{first}{config.get('nameserver')}".encode()).hexdigest()
    return {
        "addresses": [first[key] for key in ("ip", "ip6") if "/" in first.get(key, "")],
        "gateways": [first.get("gw"), first.get("gw6")],
        "files": {"user-data": text, "meta-data": f"instance-id: {instance}"},
    }


async def _lock_timeout():
    raise TaskError("cfs-lock 'storage' error: got lock request timeout")


async def _fetch(url, failure):
    try:
        return await asyncio.to_thread(lambda: urlopen(url, timeout=10).read())
    except OSError as error:
        raise failure(f"download failed: {error}") from None
