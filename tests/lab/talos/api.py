"""The Talos API on port 50000, with the real one's refusals and their texts. A call that is not here fails."""

import asyncio
import difflib
import io
import json
import ssl
import tarfile
import threading
from urllib.parse import urlsplit

from google.protobuf.message_factory import GetMessageClass
from grpclib import GRPCError, Status, client, const, server

from .. import RUN, ask, note, pki, sh
from ..kube import ADMIN
from . import resources
from .descriptors import POOL
from .node import Config

_IN_MAINTENANCE = ("ApplyConfiguration", "Get", "List")
_KUBERNETES = {9: range(27, 33), 10: range(28, 34), 11: range(29, 35), 12: range(30, 36)}
_SINCE = {"UserVolumeConfig": 10, "HostnameConfig": 12, "LinkConfig": 12, "Layer2VIPConfig": 12}


def _one(**fields):
    return [{"messages": [fields]}]


def _soon(action, *args):
    """After the answer has gone out."""
    threading.Timer(0.2, action, args).start()


class Calls:
    """Each method takes a request and returns the messages of its answer. They run in threads."""

    def __init__(self, node):
        self.node = node

    def Version(self, request):
        return _one(version={"tag": self.node.system["version"], "os": "linux", "arch": "amd64"})

    def List(self, request):
        return [{"resource": resource} for resource in resources.listing(self.node, request.type)]

    def Get(self, request):
        if not (found := [item for item in self.List(request) if item["resource"].metadata.id == request.id]):
            raise GRPCError(Status.NOT_FOUND, f"resource {request.type}({request.id}) doesn't exist")
        return found

    def Read(self, request):
        if request.path != "/proc/sys/kernel/random/boot_id":
            raise GRPCError(Status.UNIMPLEMENTED, f"the lab does not model {request.path}")
        return [{"bytes": f"{self.node.boot_id}\n".encode()}]

    def ApplyConfiguration(self, request):
        node, mode = self.node, request.Mode.Name(request.mode)
        if not node.config and mode not in ("AUTO", "REBOOT"):
            text = f"apply configuration --mode='{mode.lower().replace('_', '-')}' is not supported in maintenance mode"
            raise GRPCError(Status.UNIMPLEMENTED, text)
        if request.dry_run or mode in ("STAGED", "TRY"):
            raise GRPCError(Status.UNIMPLEMENTED, "the lab does not model this mode")
        config = self._validated(request.data.decode())
        if not node.config:
            _soon(node.accept, config)
            return _one(mode="REBOOT")
        restart = mode == "REBOOT" or node.config.restarts_for(config)
        if restart and mode == "NO_REBOOT":
            # Nothing in the diff is redacted.
            diff = "\n".join(difflib.unified_diff(node.config.text.splitlines(), config.text.splitlines()))
            raise GRPCError(
                Status.INVALID_ARGUMENT, f"this config change can't be applied in immediate mode\ndiff:\n{diff}"
            )
        if config.text != node.config.text:
            note(node.name, "reconfigured", restart=restart)
        node.save(config)
        if restart:
            _soon(ask, "halt", node.name, "reboot", [], True)
        elif config.kubernetes != node.config.kubernetes:
            _soon(node.restart_kubernetes, config)
        else:
            node.config = config
            node.mount_data_disks()
        return _one(mode="REBOOT" if restart else "NO_REBOOT")

    def _validated(self, text):
        try:
            sh("talosctl", "validate", "--mode=metal", "--config=/dev/stdin", input=text)
        except OSError as error:
            raise GRPCError(Status.INVALID_ARGUMENT, str(error)) from None
        config, minor = Config(text), int(self.node.system["version"].split(".")[1])
        for kind in (document["kind"] for document in config.extra):
            if _SINCE.get(kind, 0) > minor:
                raise GRPCError(Status.INVALID_ARGUMENT, f'"{kind}" "v1alpha1": not registered')
        kubernetes = config.kubernetes
        if minor >= 11 and int(kubernetes.split(".")[1]) not in _KUBERNETES[minor]:
            raise GRPCError(Status.INVALID_ARGUMENT, f"version of Kubernetes {kubernetes} is not supported")
        return config

    def _etcd(self):
        if not self.node.control_plane:
            raise GRPCError(Status.UNIMPLEMENTED, "etcd is only available on control plane nodes")
        return self.node.control_plane

    def Bootstrap(self, request):
        if not self.node.control_plane:
            raise GRPCError(Status.FAILED_PRECONDITION, "bootstrap can only be performed on a control plane node")
        if not self.node.control_plane.bootstrap():
            raise GRPCError(Status.ALREADY_EXISTS, "etcd data directory is not empty")
        return _one()

    def EtcdMemberList(self, request):
        names = {"ID": "id", "name": "hostname", "peerURLs": "peer_urls", "clientURLs": "client_urls"}
        names["isLearner"] = "is_learner"
        return _one(members=[{names[key]: value for key, value in m.items()} for m in self._etcd().members()])

    def EtcdRemoveMemberByID(self, request):
        self._etcd().etcd("member", "remove", f"{request.member_id:x}")
        note(self.node.name, "removed an etcd member")
        return _one()

    def Kubeconfig(self, request):
        cluster, packed = self._etcd().cluster, io.BytesIO()
        config = pki.kubeconfig(cluster["clusterName"], cluster["controlPlane"]["endpoint"], cluster["ca"], ADMIN)
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            entry = tarfile.TarInfo("kubeconfig")
            entry.size = len(data := json.dumps(config).encode())
            archive.addfile(entry, io.BytesIO(data))
        return [{"bytes": packed.getvalue()}]

    def Upgrade(self, request):
        """With no check for being current."""
        node = self.node
        try:
            system = node.pull(request.image)
        except OSError as error:
            raise GRPCError(Status.UNKNOWN, f"error validating installer image {request.image!r}: {error}") from None
        if int(node.config.kubernetes.split(".")[1]) not in _KUBERNETES[int(system["version"].split(".")[1])]:
            raise GRPCError(Status.UNKNOWN, f"Kubernetes {node.config.kubernetes} is not supported by this Talos")
        if node.control_plane and len(members := node.control_plane.members()) == 2:
            raise GRPCError(
                Status.UNKNOWN, "etcd member count(2) is insufficient to maintain quorum if upgrade commences"
            )
        for member in members if node.control_plane else ():
            node.control_plane.etcd("endpoint", "health", at=urlsplit(member["peerURLs"][0]).hostname)
        # An image that does not boot is rolled back.
        if not any("does-not-boot" in name for name in system["extensions"]):
            (node.disk / "system.json").write_text(json.dumps(system))
        note(node.name, "upgraded", version=system["version"], image=request.image)
        _soon(ask, "halt", node.name, "upgrade", [], True)
        return _one()

    def Reboot(self, request):
        _soon(ask, "halt", self.node.name, "reboot", [], True)
        return _one()

    def Reset(self, request):
        node, labels = self.node, [partition.label for partition in request.system_partitions_to_wipe]
        if request.user_disks_to_wipe:
            raise GRPCError(Status.UNIMPLEMENTED, "the lab does not model wiping other disks")

        def reset():
            # The last member cannot leave, and then the reset goes no further.
            if request.graceful and node.control_plane:
                node.control_plane.leave()
            if not labels:
                (node.disk / "system.json").unlink()
            note(node.name, "reset", wiped=labels or "the system disk")
            ask("halt", node.name, "reset", labels or ["STATE", "EPHEMERAL"], request.reboot)

        _soon(reset)
        return _one()


class Service:
    def __init__(self, node, names, peer_tls):
        self.node, self.calls, self.names, self.peer_tls = node, Calls(node), names, peer_tls

    def __mapping__(self):
        services = map(POOL.FindServiceByName, ("machine.MachineService", "cosi.resource.State"))
        return dict(self._route(method) for service in services for method in service.methods)

    def _route(self, method):
        path = f"/{method.containing_service.full_name}/{method.name}"
        types = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
        shape = const.Cardinality((False, method.server_streaming))

        async def answers(target, request):
            """The endpoint passes a call on to the node that it is for."""
            if target and target not in self.names:
                if not self.node.control_plane:
                    raise GRPCError(Status.PERMISSION_DENIED, "no request forwarding")
                channel = client.Channel(target, 50000, ssl=self.peer_tls)
                async with channel, channel.request(path, shape, *types) as stream:
                    await stream.send_message(request, end=True)
                    return [answer async for answer in stream]
            if not self.node.config and method.name not in _IN_MAINTENANCE:
                raise GRPCError(Status.UNIMPLEMENTED, "API is not implemented in maintenance mode")
            if not (call := getattr(self.calls, method.name, None)):
                raise GRPCError(Status.UNIMPLEMENTED, f"the lab does not model {method.name}")
            return [types[1](**fields) for fields in await asyncio.to_thread(call, request)]

        async def handle(stream):
            request = await stream.recv_message()
            many = stream.metadata.getall("nodes", []) if self.node.config else []
            try:
                if many and "messages" in method.output_type.fields_by_name:
                    merged = types[1]()
                    for target in many:
                        for part in (await answers(target, request))[0].messages:
                            part.metadata.hostname = target
                            merged.messages.append(part)
                    return await stream.send_message(merged)
                for answer in await answers(many[0] if many else stream.metadata.get("node"), request):
                    await stream.send_message(answer)
            except OSError as error:
                raise GRPCError(Status.UNAVAILABLE, str(error)) from None

        return path, const.Handler(handle, shape, *types)


async def serve(node):
    """In maintenance mode with a certificate of its own, open to all. Afterwards only to the cluster's CA."""
    ca = node.config and node.discovery.control_planes()[0]["config"]["machine"]["ca"]
    names = [str(address.ip) for address in node.addresses]
    names += [node.config.hostname, node.config.fqdn] if node.config else []
    more = node.config.machine.get("certSANs", []) if node.config else []
    files = pki.save(pki.issue(ca, "CN=apid", names + more), RUN / "pki" / node.boot_id)
    tls, peer_tls = (pki.context(side, files, ca) for side in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT))
    for context in (tls, peer_tls):
        context.set_alpn_protocols(["h2"])
    api = server.Server([Service(node, names, peer_tls)])
    await api.start(None, 50000, ssl=tls, reuse_address=True)
    await api.wait_closed()
