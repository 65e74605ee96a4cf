"""The blocks that say what runs on the machines."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, SecretStr, ValidationInfo, WithJsonSchema

from . import values as v
from .block import Block
from .documents import LIMIT, documents, dump, verbatim


def _patch(value: object, info: ValidationInfo) -> str:
    """The patch as YAML text, which is empty if the patch is."""
    if isinstance(value, str) and value.strip().startswith("@"):
        file = Path((info.context or {}).get("folder", "."), value.strip()[1:])
        try:
            with file.open("rb") as stream:
                value = stream.read(LIMIT + 1)
        except OSError as error:
            raise ValueError(f"cannot read {file}: {error.strerror}. Paths start at the project's folder.") from None
    source = value if isinstance(value, str | bytes) else dump(value)
    found = documents(source)
    if not all(isinstance(document, dict) and "op" not in document for document in found):
        raise ValueError(
            "is not a strategic merge patch. Give a map, YAML text, or a file as @path; JSON patches do not work."
        )
    return verbatim(source) if any(found) else ""


Patch = Annotated[str, PlainValidator(_patch), WithJsonSchema({"title": "patch", "type": ["object", "string"]})]


class TalosNode(Block):
    """Talos settings that a pool or a node may also set."""

    version: v.Version | None = None
    """The Talos version: the stack's, or up to one minor version ahead of it."""
    extensions: v.Many[v.Extension] = ()
    """Official system extensions, like `iscsi-tools`. They add up over stack, pool and node."""
    kernel_args: v.Many[v.KernelArg] = ()
    """Kernel arguments, built into the image."""
    schematic: v.SchematicId | None = None
    """The id of a schematic that the factory already has, in place of `extensions` and `kernelArgs`."""
    installer_image: v.Image | None = None
    """The installer, in place of the factory's."""
    factory: v.PublicUrl = "https://factory.talos.dev"
    """The Image Factory."""
    patches: v.Many[Patch] = ()
    """Strategic merge patches, each a map, YAML text or `@file`. They add up, and apply after Boatyard's own."""


class Talos(TalosNode):
    """Talos Linux."""

    version: v.Version
    """The Talos version, 1.9 to 1.12."""
    kubernetes_version: v.Version
    """The Kubernetes version."""
    secrets: SecretStr | None = None
    """The text of a `talosctl gen secrets` bundle, as a Pulumi secret. It is read once. Otherwise one is made."""


class K3sNode(Block):
    """k3s settings that a pool or a node may also set."""

    version: v.Release | None = None
    """The stack's, or for workers an older one."""
    config: dict[str, Any] = {}
    """Further keys for every node's `config.yaml`."""
    server_config: dict[str, Any] = {}
    """Further keys for the servers' `config.yaml`."""
    download_url: v.Url = "https://github.com/k3s-io/k3s/releases/download"
    """Where nodes fetch `<version>/k3s` and its checksums."""


class K3s(K3sNode):
    """k3s, on a Linux with systemd."""

    version: v.Release
    """A release, like `v1.34.3+k3s1`, or a channel, like `stable` or `v1.34`, which is resolved once."""
    token: SecretStr | None = None
    """The server token, as a Pulumi secret. Otherwise one is made."""
    kube_vip_version: v.Version | None = None
    """The kube-vip that holds `network.vip`. Otherwise the one that was the default when the cluster was built."""
