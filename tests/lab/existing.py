"""Machines that are there from the start, booted from a Talos ISO into maintenance mode."""

import re

from . import images
from .machines import disk

_SIZE = 256 * 10**9


async def plug_in(site, machines, network):
    for index, node in enumerate(node for node in site.on("existing") if node.address):
        digits = re.sub(r"[^0-9a-f]", "", node.get("mac", default=f"02ee0000{index:04x}").lower())
        mac = ":".join(re.findall("..", digits))
        network.reserve(node, mac)
        install = node.get("installDisk", default="/dev/sda")
        selector = install if isinstance(install, dict) else {"path": install}
        data = [str(spec.get("device")) for spec in node.get("dataDisks", default={}).values()]
        # The first is a disk that the stack does not name, so that a wrong guess lands on it.
        disks = [disk(f"{node.name}-bystander", "/dev/sdz", _SIZE, ["/dev/disk/by-id/bystander"], model="Bystander")]
        for number, path in enumerate([selector.get("path", "/dev/sdy").strip(), *data]):
            linked = path.startswith("/dev/disk/")
            known = {key: value.replace("*", "") for key, value in selector.items() if number == 0 and key != "size"}
            known.pop("path", None)
            device = f"/dev/sd{'stuvwx'[number]}" if linked else path
            disks.append(disk(f"{node.name}-{number}", device, _SIZE, [path] * linked, **known))
        hardware = {
            "mac": mac,
            "bridge": network.bridge,
            "disks": disks,
            "iso": images.system(node.get("talos", "version", default="1.12.6"), "metal"),
            "spareCard": f"02:ef:00:00:{index // 256:02x}:{index % 256:02x}",
            "gpu": bool(node.get("gpu")),
        }
        await machines.boot(node.name, hardware)
