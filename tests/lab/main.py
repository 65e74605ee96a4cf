"""The lab's main process: it builds the site, runs the command, and answers `lab` and the machines meanwhile."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from . import PROJECT, RUN, expose, network, project, sh, web
from .existing import logins, plug_in
from .machines import Machines
from .pve import Pve
from .site import Site
from .virt import Libvirt

_MACHINE_ACTIONS = ("off", "on", "doom", "erase", "delete", "halt", "report", "down", "first_process")


async def watch_processes():
    """What `ps` would show. The wrappers in bin/ catch the calls that are too short for this."""
    seen = set()
    while True:
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if (line := file.read_bytes()) not in seen:
                    seen.add(line)
                    expose("process list", line.replace(b"\0", b" ").decode(errors="replace"))
        await asyncio.sleep(0.25)


async def serve_control(actions):
    async def answer(reader, writer):
        action, *args = json.loads(await reader.readline())
        try:
            reply = {"result": await actions[action](*args)}
        except (OSError, LookupError) as error:
            reply = {"error": f"{action}: {error}"}
        writer.write(json.dumps(reply).encode() + b"\n")
        writer.close()

    return await asyncio.start_unix_server(answer, RUN / "control", limit=2**20)


async def main(stack_file, *command):
    stack_file = Path(stack_file).resolve()
    source, site = stack_file.read_bytes(), Site(stack_file)
    sh("mount", "-t", "tmpfs", "lab", "/run")
    for folder in ("seen", "logs", "disks", "discovery", "tmp", "pki"):
        (RUN / folder).mkdir(parents=True)
    (RUN / "events.jsonl").touch()
    project.link_programs()

    machines = Machines(site)
    names = network.Network(site, machines)
    libvirt = Libvirt(site, machines)
    hypervisors = [Pve(site, machines, names)] if site.on("proxmox") else []
    hypervisors += [libvirt] if site.on("libvirt") else []

    async def inventory():
        return sorted([thing for hypervisor in hypervisors for thing in await hypervisor.inventory()])

    actions = {action: getattr(machines, action) for action in _MACHINE_ACTIONS}
    actions |= {"inventory": inventory, "libvirt": libvirt.hook}
    servers = [await serve_control(actions), asyncio.create_task(watch_processes())]
    await web.serve(site, names)
    await names.start()
    environment = project.environment()
    for hypervisor in hypervisors:
        environment |= await hypervisor.begin()
    given, agent = logins(site) if site.k3s else ({}, {})
    environment |= agent
    await plug_in(site, machines, names, given)
    given["apiToken"] = environment.get("PROXMOX_VE_API_TOKEN")
    await asyncio.to_thread(project.create, stack_file, source, site, environment, given)

    # Ctrl-C reaches the command too, and the site must outlive it.
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
    try:
        status = await (await asyncio.create_subprocess_exec(*command, cwd=PROJECT, env=environment)).wait()
    except OSError as error:
        print(f"lab: {command[0]}: {error.strerror}", file=sys.stderr)
        status = 127
    for name in list(machines.all) if site.k3s else ():
        await machines.stop(name, "lab")  # A host's cgroup is in no namespace.
    del servers
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    # Nothing else needs an orderly end: the namespaces go with this process.
    os._exit(asyncio.new_event_loop().run_until_complete(main(*sys.argv[1:])))
