"""The record: what was last applied. The stack exports it and reads it back, so it is a stored format.

Settings are kept as text by their keys, in groups by what it takes to change them.
"""

from typing import Literal

from pydantic import BaseModel

Settings = dict[str, str]


class DiskRecord(BaseModel, frozen=True):
    place: str
    """If this changes, the disk is a new and empty one."""
    size: int
    slot: int = 0
    disposable: bool = False


class NodeRecord(BaseModel, frozen=True):
    pool: str
    generation: int
    host: str | None
    fixed: Settings
    """These only change with a rebuild."""
    size: Settings
    """The platform restarts the machine for these."""
    software: Settings
    """The distribution restarts for these."""
    live: Settings
    disks: dict[str, DiskRecord]
    stamp: str = ""
    """Stays while the node matches the record. Otherwise it is new on each run, so that the node is gated again."""


class Record(BaseModel, frozen=True):
    format: Literal[1] = 1
    fixed: Settings = {}
    """These never change."""
    live: Settings = {}
    stamp: str = ""
    """As a node's, for `live`."""
    nodes: dict[str, NodeRecord] = {}

    def kept(self, name: str, generation: int) -> NodeRecord | None:
        """The node, if it exists and is not being rebuilt."""
        node = self.nodes.get(name)
        return node if node and node.generation == generation else None
