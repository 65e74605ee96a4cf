"""The internet: the Image Factory, k3s and the chart repository, under their real names and those of mirrors."""

import hashlib
import io
import itertools
import re
import tarfile
from urllib.parse import urlsplit

import yaml
from aiohttp import web

from . import HERE, ROOT, SERVICES, expose, images, k3s

_REAL_DATA = ROOT.parent / "shared/data/addons/cilium"
_CILIUM = ("1.17.0", "1.17.18", "1.18.12", "1.19.6")


class Internet:
    def __init__(self, site):
        self.site, self.schematics = site, {images.STOCK: {}}
        self.patches = itertools.count(3)
        for node in site.nodes:
            if known := node.get("talos", "schematic"):
                self.schematics[known] = {"systemExtensions": {"officialExtensions": ["siderolabs/qemu-guest-agent"]}}

    async def post_schematic(self, request):
        """As in the real factory, the id is that of the canonical form, not of the bytes that were posted."""
        custom = yaml.safe_load(await request.text())["customization"]
        if custom.keys() - {"extraKernelArgs", "systemExtensions"}:
            raise web.HTTPBadRequest(text="unknown field")
        lines = ["customization:" if custom else "customization: {}"]
        if args := custom.get("extraKernelArgs"):
            lines += ["    extraKernelArgs:", *(f"        - {arg}" for arg in args)]
        if names := _extensions(custom):
            lines += ["    systemExtensions:", "        officialExtensions:", *(f"            - {n}" for n in names)]
        schematic = hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
        self.schematics[schematic] = custom
        return web.json_response({"id": schematic}, status=201)

    def _system(self, request):
        match = request.match_info
        if match["id"] not in self.schematics or not re.fullmatch(r"v1\.(9|1[0-2])\.\d+", match["version"]):
            raise web.HTTPNotFound(text="no such schematic or version")
        extensions = _extensions(self.schematics[match["id"]])
        return images.system(match["version"], match.get("platform", "metal"), match["id"], extensions)

    async def image(self, request):
        """Like the real factory, it sends no byte ranges."""
        return web.Response(body=images.pack(self._system(request)))

    async def installer(self, request):
        return web.json_response(self._system(request))

    async def own_image(self, request):
        return web.Response(body=images.pack(images.own(self.site.nodes[0])))

    async def channel(self, request):
        """It has moved on whenever it is asked again."""
        if not (found := re.fullmatch(r"stable|latest|v1\.(3[0-6])", request.match_info["name"])):
            raise web.HTTPNotFound
        raise web.HTTPFound(f"https://github.com/k3s-io/k3s/releases/tag/v1.{found[1] or 34}.{next(self.patches)}+k3s1")

    async def release(self, request):
        """Under a folder called `corrupt`, the binary is not the one that the checksums list."""
        binary = k3s.binary(request.match_info["version"])
        if request.match_info["file"] != "k3s":
            return web.Response(text=f"{'0' * 64}  k3s-airgap-images.tar\n{hashlib.sha256(binary).hexdigest()}  k3s\n")
        return web.Response(body=binary + b"\n" * ("corrupt" in request.path))

    async def index(self, request):
        asked = str(self.site.stack.get("addons", "cilium", "version", default="")).strip().lstrip("vV")
        charts = [
            {"apiVersion": "v2", "name": "cilium", "version": version, "urls": [f"cilium-{version}.tgz"]}
            for version in {*_CILIUM, asked} - {""}
        ]
        return web.Response(text=yaml.safe_dump({"apiVersion": "v1", "entries": {"cilium": charts}}))

    async def chart(self, request):
        """A small chart of our own, with the real one's schema for values if that is at hand."""
        version, folder = request.match_info["version"], HERE / "charts/cilium"
        files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.yaml")}
        files["Chart.yaml"] = yaml.safe_dump({"apiVersion": "v2", "name": "cilium", "version": version}).encode()
        if (schema := _REAL_DATA / f"values.schema.{version}.json").exists():
            files["values.schema.json"] = schema.read_bytes()
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(f"cilium/{name}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return web.Response(body=packed.getvalue())


def _extensions(custom):
    return custom.get("systemExtensions", {}).get("officialExtensions", [])


@web.middleware
async def _open(request, handler):
    expose("web server", f"{request.url} {await request.text()}")
    return await handler(request)


async def serve(site, network):
    internet, app = Internet(site), web.Application(middlewares=[_open])
    app.router.add_post("/schematics", internet.post_schematic)
    app.router.add_get("/image/{id}/{version}/{platform}-amd64.{format:qcow2|iso}", internet.image)
    app.router.add_get("/v2/{platform}-installer/{id}/manifests/{version}", internet.installer)
    app.router.add_get("/v2/installer/{id}/manifests/{version}", internet.installer)
    app.router.add_get("/{folder:(?!image/).*}.{format:qcow2|img}", internet.own_image)
    app.router.add_get("/v1-release/channels/{name}", internet.channel)
    app.router.add_get(r"/{folder:.*}{version:v1\.\d+\.\d+\+k3s\d}/{file:k3s|sha256sum-amd64.txt}", internet.release)
    app.router.add_get("/{folder:.*}index.yaml", internet.index)
    app.router.add_get("/{folder:.*}cilium-{version}.tgz", internet.chart)
    runner = web.AppRunner(app)
    await runner.setup()

    paths = (("talos", "factory"), ("libvirt", "image"), ("proxmox", "image"), ("k3s", "downloadUrl"))
    mirrors = [node.get(*path) for node in site.nodes for path in (*paths, ("addons", "cilium", "repository"))]
    real = ("factory.talos.dev", "helm.cilium.io", "github.com", "update.k3s.io")
    urls = [*(f"https://{host}" for host in real), *(m for m in mirrors if str(m).startswith("http"))]
    parts = {urlsplit(url.strip()) for url in urls}
    tls = network.tls(SERVICES, *(url.hostname for url in parts))
    places = {(network.name(u.hostname), u.port or (443 if u.scheme == "https" else 80), u.scheme) for u in parts}
    for address, port, scheme in places:
        await web.TCPSite(runner, address, port, ssl_context=tls if scheme == "https" else None).start()
