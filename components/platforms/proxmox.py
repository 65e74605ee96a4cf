"""Virtual machines on Proxmox VE, through its API alone."""

import os
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import pulumi
import pulumi_proxmoxve as proxmox
from pulumi import Output, ResourceOptions
from pydantic.alias_generators import to_snake

from ..config.block import merge
from ..plan.model import Node
from ..plan.turns import Turns
from ..render.proxmox import FROM_ITS_SOURCE, user_account, vm_arguments
from ..secrecy import as_inputs
from . import BootImage, Machine, Site, provider_name, refuse_strangers, short_hash
from .leases import leased_address

_MARK = "boatyard-"
_NO_VM = 999_999_999


class _Api(NamedTuple):
    provider: proxmox.Provider
    mark: Output[str]
    """Our tag. It only resolves if none of our VM ids is someone else's."""
    vms: Output[Sequence[Any]]


class Proxmox:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.nodes = [node for node in site.plan.nodes if node.platform == "proxmox"]
        self.apis: dict[str | None, _Api] = {}
        self.images: dict[str, proxmox.download.File] = {}
        self.vms: dict[str, proxmox.VmLegacy] = {}
        self.before = site.turns.apply(self._queues)

    def machine(self, node: Node, opts: ResourceOptions) -> Machine:
        site, settings = self.site, node.proxmox
        provider, mark, vms = self._api(node)
        downloaded = not settings.template and settings.iso in (None, "factory")
        arguments = vm_arguments(site.plan, node, self._image(node, provider, mark).id if downloaded else settings.iso)
        if settings.template:
            arguments["clone"] = vms.apply(lambda found: self._clone(node, found))
        if (account := site.account(node)) is not None:
            arguments["initialization"]["userAccount"] = account.apply(user_account)
        # A new generation is a new machine, and this is what replaces the VM.
        identity = Output.concat(site.id, f"/{node.name}/{node.generation}")
        arguments["smbios"] = {"uuid": identity.apply(lambda name: str(uuid.uuid5(uuid.NAMESPACE_OID, name)))}
        arguments["vmId"] = settings.vm_id or vms.apply(
            lambda found: mark.apply(lambda ours: self._made_id(node, found, ours))
        )
        arguments = merge(arguments, settings.vm)
        kept = site.last.kept(node.name, node.generation)
        ignored = [
            # These are for the first boot. A change would restart the VM, or for `clone` even replace it.
            *("clone", "initialization.dns", "agent.timeout"),
            *(f"initialization.userAccount.{key}" for key in ("keys", "password") if account is not None),
            *(FROM_ITS_SOURCE if kept else ()),
            # A VM that was migrated by hand stays where it is.
            *(["nodeName"] if kept and not node.setters("proxmox.host") else []),
            # The provider reads zeros back for limits that were never set.
            *(f"disks[{index}].speed" for index in range(len(kept.disks) if kept else 0)),
        ]
        turn = self.before.apply(lambda before: [self.vms[before[node.name]]] if node.name in before else [])
        vm = self.vms[node.name] = proxmox.VmLegacy(
            f"{site.name}-{node.name}-machine",
            tags=mark.apply(lambda ours: sorted({ours, *settings.tags})),
            **{to_snake(key): value for key, value in as_inputs(arguments).items()},
            opts=opts.merge(
                ResourceOptions(
                    provider=provider,
                    depends_on=turn,
                    ignore_changes=ignored,
                    replace_on_changes=["smbios.uuid"],
                    delete_before_replace=True,
                )
            ),
        )
        # The VM id survives re-creation. The MAC that Proxmox draws does not.
        mac = vm.network_devices.apply(lambda cards: (cards[0].mac_address or "").lower() if cards else "")

        def lease(known: list[Any]) -> str:
            # The agent lists every interface of the guest, so the MAC picks ours.
            cards = {card.lower(): addresses for card, addresses in zip(known[1], known[2], strict=False)}
            agent = "the QEMU guest agent (qemu-guest-agent, which the VM's image or template must have)"
            return leased_address(site.plan, node, cards.get(known[0], ()), agent)

        address: Output[str] = Output.from_input(
            node.address or Output.all(mac, vm.mac_addresses, vm.ipv4_addresses).apply(lease)
        )
        return Machine(address, mac, mac, site.host_key(node, address, mac, opts))

    def _made_id(self, node: Node, vms: Sequence[Any], mark: str) -> int | None:
        """A killed run may have made the VM without noting it. Given its id, the provider adopts it."""
        name = f"{self.site.plan.spec.name}-{node.name}"
        return next((int(vm.vm_id) for vm in vms if vm.name == name and mark in (vm.tags or ())), None)

    def _clone(self, node: Node, vms: Sequence[Any]) -> dict[str, Any]:
        wanted, templates = node.proxmox.template, sorted((vm for vm in vms if vm.template), key=lambda vm: vm.vm_id)
        found = [vm for vm in templates if wanted == str(int(vm.vm_id))] or [
            vm for vm in templates if wanted == vm.name
        ]
        if len(found) == 1:
            source = {"vm_id": found[0].vm_id, "node_name": found[0].node_name}
            # Only on a second try does the provider adopt a clone that is there already.
            return source | {"datastore_id": node.proxmox.datastore, "full": True, "retries": 2}
        listing = ", ".join(f"{vm.name} ({int(vm.vm_id)} on {vm.node_name})" for vm in found or templates)
        fix = f"names several templates: {listing}. Give the id of one" if found else "is not a template's name or id"
        fix += "" if found else f". The token sees these: {listing or 'none'}"
        problem = f"{node.where('proxmox.template')}: '{wanted}', for {node.name}, {fix}."
        if not self.site.last.kept(node.name, node.generation):
            raise pulumi.RunError(problem)
        # Its VM exists, and must not hang on a template that has since gone. Only a rebuild would use this id.
        pulumi.warn(problem)
        return {"vm_id": _NO_VM}

    def _queues(self, turns: Turns) -> dict[str, str]:
        """For each new VM, the one made before it on its datastore: made together, they time out on its lock."""
        # New ones wait for no other node, and rebuilt ones go in their turn, so this order makes no cycle.
        rank = {name: index for index, name in enumerate(turns.ahead)}
        made = [node for node in self.nodes if node.name in turns.new or self._is_rebuilt(node)]
        last: dict[str, str] = {}
        before = {}
        for node in sorted(made, key=lambda node: -1 if node.name in turns.new else rank[node.name]):
            if previous := last.get(node.proxmox.datastore):
                before[node.name] = previous
            last[node.proxmox.datastore] = node.name
        return before

    def _is_rebuilt(self, node: Node) -> bool:
        return node.name in self.site.last.nodes and not self.site.last.kept(node.name, node.generation)

    def _api(self, node: Node) -> _Api:
        site, settings = self.site, node.proxmox
        if settings.endpoint not in self.apis:
            _require_login(node)
            provider = proxmox.Provider(
                provider_name(site, node),
                endpoint=settings.endpoint,
                api_token=as_inputs(settings.api_token),
                insecure=settings.insecure,
                # The next free id could be one that another node is about to ask for, and that would adopt this VM.
                random_vm_ids=True,
                opts=ResourceOptions(parent=site.parent),
            )
            nodes = [other for other in self.nodes if other.proxmox.endpoint == settings.endpoint]
            listing = proxmox.get_vms_legacy_output(opts=pulumi.InvokeOptions(provider=provider))
            mark = Output.concat(_MARK, site.id)

            def guard(found: proxmox.GetVmsLegacyResult) -> Output[str]:
                # The first preview has no id yet, but can already refuse a VM that is no cluster's at all.
                self._refuse_foreign(nodes, found.vms, _MARK)
                return mark.apply(lambda ours: self._refuse_foreign(nodes, found.vms, ours))

            self.apis[settings.endpoint] = _Api(provider, listing.apply(guard), listing.vms)
        return self.apis[settings.endpoint]

    def _refuse_foreign(self, nodes: list[Node], vms: Sequence[Any], mark: str) -> str:
        """The provider takes "already exists" for success: it would adopt the VM, and destroy would delete it."""
        names = {f"{self.site.plan.spec.name}-{node.name}" for node in nodes}
        strangers = [vm for vm in vms if vm.name in names and not any(tag.startswith(mark) for tag in vm.tags or ())]
        refuse_strangers(self.site, sorted(f"{vm.name} ({int(vm.vm_id)} on {vm.node_name})" for vm in strangers))
        holders = {vm.vm_id: vm for vm in vms}
        faults = [
            f"{node.where('proxmox.vm_id', 'proxmox.first_vm_id')}: {node.name} wants the VM id {node.proxmox.vm_id}, "
            f"which belongs to '{vm.name}' on {vm.node_name}. This stack did not make that VM for it. Pick a free id."
            for node in nodes
            if (vm := holders.get(node.proxmox.vm_id))
            if vm.name != f"{self.site.plan.spec.name}-{node.name}"
        ]
        if faults:
            raise pulumi.RunError("\n".join(faults))
        return mark

    def _image(self, node: Node, provider: proxmox.Provider, mark: Output[str]) -> proxmox.download.File:
        site, settings = self.site, node.proxmox
        # An uncompressed disk image of the type `import` is the only kind that needs no SSH to the host.
        extension, content = ("iso", "iso") if settings.iso else ("qcow2", "import")
        image = BootImage(settings.image, ()) if settings.image else site.boot_image(node, extension)
        key = f"{settings.host}-{short_hash(settings.image_datastore, image.url)}"
        if key not in self.images:
            self.images[key] = proxmox.download.File(
                f"{site.name}-image-{key}",
                node_name=settings.host or "",
                datastore_id=settings.image_datastore,
                content_type=content,
                url=image.url,
                # With the host and our mark in it, the name is ours alone even on shared storage.
                file_name=Output.concat(site.plan.spec.name, "-", mark, f"-{key}.{extension}"),
                overwrite=False,
                overwrite_unmanaged=True,  # An interrupted run may have left it.
                upload_timeout=1800,  # The factory builds an image when it is first asked for.
                opts=ResourceOptions(
                    parent=site.parent, provider=provider, depends_on=image.prepared_by, delete_before_replace=True
                ),
            )
        return self.images[key]


def _require_login(node: Node) -> None:
    if not node.proxmox.endpoint and not os.environ.get("PROXMOX_VE_ENDPOINT"):
        raise pulumi.RunError("proxmox.endpoint: is needed. Set it, like https://pve.example.com:8006.")
    logins = ("API_TOKEN", "PASSWORD", "AUTH_TICKET")
    if not node.proxmox.api_token and not any(os.environ.get(f"PROXMOX_VE_{login}") for login in logins):
        raise pulumi.RunError(
            "proxmox.apiToken: is needed. Run `pulumi config set --secret --path proxmox.apiToken`, "
            "or set PROXMOX_VE_API_TOKEN."
        )
