"""What the libvirt provider has no arguments for: stylesheets for its XML."""

from collections.abc import Mapping
from itertools import pairwise
from xml.sax.saxutils import escape

from ..config.values import Span
from ..plan.model import Node, Plan

_STYLESHEET = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="@*|node()"><xsl:copy><xsl:apply-templates select="@*|node()"/></xsl:copy></xsl:template>
  {}
</xsl:stylesheet>
"""
# AppArmor's helper only lets QEMU open a disk, and its backing file, if the domain names it by its path.
_DISK = """<xsl:template match="disk[@device='disk'][{position}]">
    <disk type="file" device="disk">
      <xsl:copy-of select="driver|target"/>
      <source><xsl:attribute name="file">{path}</xsl:attribute></source>
      <serial>{serial}</serial>
    </disk>
  </xsl:template>"""
# The provider puts the cloud-init drive on IDE, which a q35 machine does not have. Some cloud images lack SATA too.
# It knows that drive again by its serial, and would replace the domain for one without.
_CDROM = """<xsl:template match="disk[@device='cdrom']">
    <xsl:copy><xsl:copy-of select="@*|*[not(self::target)]"/><target dev="sda" bus="scsi"/></xsl:copy>
    <controller type="scsi" model="virtio-scsi"/>
  </xsl:template>"""
_RANGE = """<xsl:template match="ip[@address='{}']/dhcp/range"><range start="{}" end="{}"/></xsl:template>"""


def domain_stylesheet(paths: Mapping[str, str]) -> str:
    """`paths` has each disk's file by its serial, in the domain's order."""
    disks = [
        _DISK.format(position=position, path=escape(path), serial=escape(serial))
        for position, (serial, path) in enumerate(paths.items(), 1)
    ]
    return _STYLESHEET.format("\n  ".join([*disks, _CDROM]))


def network_stylesheet(plan: Plan, node: Node) -> str:
    """libvirt would lease out the whole network, with the VIP and the load balancers' addresses."""
    network = plan.spec.network
    cidr = next(cidr for cidr in node.network.cidr if cidr.version == 4)
    single = [cidr[1], cidr[-1], network.vip, *(i.ip for other in plan.nodes for i in other.interfaces)]
    spans = [*(Span(address, address) for address in single if address), network.load_balancer_range]
    taken = sorted((int(span.first), int(span.last)) for span in spans if span and span.first in cidr)
    low, high = max(((a[1] + 1, b[0] - 1) for a, b in pairwise(taken)), key=lambda gap: gap[1] - gap[0])
    # The lower half of the widest gap is left for the pool below it to grow into.
    first, last = (cidr[index - int(cidr[0])] for index in ((low + high) // 2, high))
    return _STYLESHEET.format(_RANGE.format(cidr[1], first, last))
