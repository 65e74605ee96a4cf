"""Talos's protobuf descriptors, read out of the talosctl binary, where Go's generator embeds them whole."""

import mmap
import shutil
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.decoder import _DecodeVarint

_SYNTAX = 12
"""The last field of a file's descriptor."""
POOL = descriptor_pool.DescriptorPool()


def _read(binary, name):
    """A descriptor starts with its name and package, and its end is only found by walking its fields."""
    start = end = binary.find(b"\n%c%b\x12" % (len(name), name.encode()))
    field = 0
    while field != _SYNTAX:
        field, delimited = binary[end] >> 3, binary[end] & 7
        length, end = _DecodeVarint(binary, end + 1)
        end += length if delimited else 0
    return descriptor_pb2.FileDescriptorProto.FromString(binary[start:end])


def _load(binary, name, loaded):
    if name in loaded:
        return
    loaded.add(name)
    if name == descriptor_pb2.DESCRIPTOR.name:  # The only one with no `syntax` field to end it.
        POOL.AddSerializedFile(descriptor_pb2.DESCRIPTOR.serialized_pb)
        return
    file = _read(binary, name)
    for dependency in file.dependency:
        _load(binary, dependency, loaded)
    POOL.Add(file)


def message(kind, /, **fields):
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(kind))(**fields)


with Path(shutil.which("talosctl")).open("rb") as _file:
    _binary, _loaded = mmap.mmap(_file.fileno(), 0, prot=mmap.PROT_READ), set()
    for _name in ("machine/machine.proto", "v1alpha1/state.proto", "v1alpha1/meta.proto"):
        _load(_binary, _name, _loaded)
