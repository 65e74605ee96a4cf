"""The scalar types of the stack format. Each accepts the usual spellings and says how to mend a wrong one."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from pydantic import BeforeValidator, GetPydanticSchema
from pydantic_core import core_schema

T = TypeVar("T")
IP = IPv4Address | IPv6Address
Net = IPv4Network | IPv6Network

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_EFFECTS = {effect.lower(): effect for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")}


class Semver(NamedTuple):
    major: int
    minor: int
    patch: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}{self.suffix}"

    @property
    def series(self) -> str:
        return f"{self.major}.{self.minor}"


class Span(NamedTuple):
    first: IP
    last: IP

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def holds(self, address: IP) -> bool:
        return address.version == self.first.version and int(self.first) <= int(address) <= int(self.last)


class NodeTaint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


def text(value: object, title: str = "value") -> str:
    """A scalar as the user meant it, whatever type YAML gave it."""
    if value is None:
        return ""
    if isinstance(value, dict | list):
        raise ValueError(f"is a list or a map. Write the {title} as one piece of text.")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def scalar(title: str, parse: Callable[[str], Any], show: Callable[[Any], str] = str, *types: str) -> GetPydanticSchema:
    """Pydantic metadata for a value that is written as one scalar. `types` are its JSON types besides string."""
    schema = core_schema.no_info_plain_validator_function(
        lambda value: parse(text(value, title)), serialization=core_schema.plain_serializer_function_ser_schema(show)
    )
    return GetPydanticSchema(
        lambda *_: schema, lambda *_: {"title": title, "type": ["string", *types] if types else "string"}
    )


def matching(title: str, pattern: str, fix: str, clean: Callable[[str], str] = str) -> GetPydanticSchema:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, clean(value)):
            raise ValueError(f"'{value}' is not a valid {title}. {fix}")
        return clean(value)

    return scalar(title, parse, str, "integer")


def _version(value: str) -> Semver:
    if found := re.fullmatch(r"[vV]?(\d+)\.(\d+)\.(\d+)(-[0-9A-Za-z.-]+)?", value):
        return Semver(int(found[1]), int(found[2]), int(found[3]), found[4] or "")
    trap = " Unquoted, YAML reads 1.30 as the number 1.3." if re.fullmatch(r"\d+(\.\d+)?", value) else ""
    raise ValueError(f"'{value}' is not a full version. Write all three parts, like v1.2.3.{trap}")


def _release(value: str) -> str:
    if found := re.fullmatch(r"(?:v?1\.(\d+)(\.\d+(?:-rc\d+)?[+-]k3s\d+)?|stable|latest|testing)", value.lower()):
        if not found[1]:
            return found[0]
        if int(found[1]) >= 28:
            return f"v1.{found[1]}{(found[2] or '').replace('-k3s', '+k3s')}"
    trap = " Unquoted, YAML reads 1.30 as the number 1.3." if re.fullmatch(r"1\.\d", value) else ""
    raise ValueError(
        f"'{value}' is not a k3s release from 1.28 on. Write it like v1.34.3+k3s1, or a channel: stable, v1.34.{trap}"
    )


def _mode(value: str) -> str:
    # Unquoted, 0600 arrives as 384. No sensible mode is also the decimal of another, so both can be read.
    for digits in (value.removeprefix("0o").lstrip("0"), f"{int(value):o}" if value.isdecimal() else ""):
        if re.fullmatch(r"[46][046][046]", digits):
            return f"0{digits}"
    raise ValueError(f"'{value}' is not the mode of a file that its owner can read. Write it like \"0600\", in quotes.")


def _public_key(value: str) -> str:
    # Not quoted back: it may be the private half.
    if not re.fullmatch(r"(ssh|ecdsa|sk)-[\w@.-]+ +AAAA[\w+/]+=*( .*)?", value, re.ASCII):
        raise ValueError("is not an SSH public key. Give the line in its .pub file, like `ssh-ed25519 AAAA... name`.")
    return value


def _lines(value: object) -> object:
    return [line for line in value.split("\n") if line.strip()] if isinstance(value, str) else value


def _size(value: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([mgt]?)(i?)b?", value.lower())
    if not found:
        raise ValueError(f"'{value}' is not a size. Write it like 4GiB or 512MiB.")
    number, unit, binary = found.groups()
    if not unit:
        raise ValueError(f"'{value}' has no unit. Write {number}MiB or {number}GiB.")
    if not binary:
        raise ValueError(f"'{value}' could be decimal or binary. Write {number}{unit.upper()}iB.")
    return round(float(number) * {"m": 1, "g": 1024, "t": 1024**2}[unit])


def show_size(mib: int) -> str:
    return f"{mib}MiB" if mib % 1024 else f"{mib // 1024}GiB"


def _duration(value: str) -> int:
    found = re.fullmatch(r"(?:(\d+)h)? *(?:(\d+)m)? *(?:(\d+)s)?", value.lower())
    hours, minutes, seconds = (int(part or 0) for part in found.groups()) if found else (0, 0, 0)
    if not hours + minutes + seconds:
        raise ValueError(f"'{value}' is not a duration. Write it like 90s, 10m or 1h30m.")
    return hours * 3600 + minutes * 60 + seconds


def _address(value: str) -> IP:
    try:
        return ip_address(value)
    except ValueError:
        fix = "Leave out the /prefix: it comes from network.cidr." if "/" in value else "Write it like 192.0.2.10."
        raise ValueError(f"'{value}' is not an IP address. {fix}") from None


def _cidr(value: str) -> Net:
    try:
        interface = ip_interface(value if "/" in value else "")
    except ValueError:
        raise ValueError(f"'{value}' is not a range. Write it like 192.0.2.0/24.") from None
    if interface.ip != interface.network.network_address:
        raise ValueError(f"'{value}' does not start its range. Write {interface.network}.")
    return interface.network


def _host(value: str) -> IP | str:
    if re.fullmatch(r"[\d./]*|.*:.*", value):
        return _address(value)
    if not re.fullmatch(_DOMAIN, name := value.lower().removesuffix(".")):
        raise ValueError(f"'{value}' is neither an IP address nor a DNS name. Write it like node.example.com.")
    return name


def _span(value: str) -> Span:
    if "/" in value:
        network = _cidr(value)
        return Span(network[0], network[-1])
    if value.count("-") != 1:
        raise ValueError(f"'{value}' is not a range. Write it like 192.0.2.130-192.0.2.139.")
    first, last = (_address(part.strip()) for part in value.split("-"))
    if first.version != last.version:
        raise ValueError(f"'{value}' mixes IPv4 and IPv6. Use one family.")
    if int(first) > int(last):
        raise ValueError(f"'{value}' is backwards. Write {last}-{first}.")
    return Span(first, last)


def _mac(value: str) -> str:
    digits = re.sub(r"[:.\- ]", "", value.lower())
    if not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise ValueError(f"'{value}' is not a MAC address. Write it like 52:54:00:12:34:56.")
    if int(digits[:2], 16) & 1:
        raise ValueError(f"'{value}' is a multicast MAC address. Use one whose first byte is even, like 52:54:00:...")
    return ":".join(re.findall("..", digits))


def _url(value: str) -> str:
    # The value is never quoted back: a URL may hold a password.
    with suppress(ValueError):
        parts = urlsplit(value)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in value:
            return parts.geturl().rstrip("/")
    raise ValueError("is not a URL. Write it like https://host.example.com:8443.")


def _public_url(value: str) -> str:
    if "@" in urlsplit(url := _url(value)).netloc:
        raise ValueError("holds a login, which would end up in logs and plain state. Take it out of the URL.")
    return url


def _endpoint(value: str) -> str:
    host = f"[{value}]" if re.fullmatch(r"[0-9a-fA-F:]+", value) and value.count(":") > 1 else value
    parts = urlsplit(_public_url(value if "://" in value else f"https://{host}"))
    if parts.scheme != "https" or parts.path or parts.query:
        raise ValueError("must be a host or an https URL with no path. Write it like https://k8s.example.com:6443.")
    return api_url(_host(parts.hostname or ""), parts.port or (443 if "://" in value else 6443))


def api_url(host: IP | str, port: int = 6443) -> str:
    return f"https://[{host}]:{port}" if isinstance(host, IPv6Address) else f"https://{host}:{port}"


def _label_key(value: str) -> str:
    if not re.fullmatch(rf"((?=[^/]{{1,253}}/){_DOMAIN}/)?{_WORD}", value):
        raise ValueError(
            f"'{value}' is not a valid key. Write name or example.com/name, "
            "with a name of at most 63 letters, digits, '-', '_' or '.'."
        )
    return value


def _label_value(value: str) -> str:
    if not re.fullmatch(f"({_WORD})?", value):
        raise ValueError(
            f"'{value}' is not a valid value. Use at most 63 letters, digits, '-', '_' or '.', "
            "with a letter or digit at each end, and quote a date."
        )
    return value


def _taint(value: str) -> NodeTaint:
    pair, _, effect = value.rpartition(":")
    if not pair or effect.strip().lower() not in _EFFECTS:
        raise ValueError(
            f"'{value}' is not a taint. Write key=value:Effect or key:Effect, "
            f"where Effect is one of {', '.join(_EFFECTS.values())}."
        )
    key, _, setting = pair.partition("=")
    return NodeTaint(_label_key(key.strip()), _label_value(setting.strip()), _EFFECTS[effect.strip().lower()])


def _san(value: str) -> str:
    return ("*." if value.startswith("*.") else "") + str(_host(value.removeprefix("*.")))


def _kernel_arg(value: str) -> str:
    # Not quoted back: some carry a token.
    if not re.fullmatch(r"[!-~]+", value):
        raise ValueError("is not one kernel argument. Give each its own item, in ASCII and with no spaces.")
    return value


def _quoted(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("is read as a number, which may have changed its digits. Put it in quotes.")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _folded(value: object) -> object:
    return re.sub(r"[\s_-]", "", value.lower()) if isinstance(value, str) else value


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("is a boolean. Give a whole number.")
    return value


_HOSTNAME_FIX = "Use at most 63 lower-case letters, digits and inner hyphens."

Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
AnyCase = Annotated[T, BeforeValidator(_folded)]
Whole = Annotated[int, BeforeValidator(_no_boolean)]
Text = Annotated[str, scalar("text", str, str, "number")]
Version = Annotated[Semver, scalar("version", _version)]
Release = Annotated[str, scalar("version or channel", _release, str, "number")]
Mode = Annotated[str, scalar("file mode", _mode, str, "integer")]
PublicKeys = Annotated[Many[Annotated[str, scalar("public key", _public_key)]], BeforeValidator(_lines)]
User = Annotated[str, matching("user name", r"[A-Za-z_][A-Za-z0-9_.@-]{0,31}", "Use letters, digits, '-', '_', '.'.")]
Size = Annotated[int, scalar("size", _size, show_size)]
Duration = Annotated[int, scalar("duration", _duration, "{}s".format)]
Address = Annotated[IP, scalar("IP address", _address)]
Cidr = Annotated[Net, scalar("CIDR", _cidr)]
Host = Annotated[IP | str, scalar("IP address or DNS name", _host)]
Range = Annotated[Span, scalar("address range", _span)]
Mac = Annotated[str, scalar("MAC address", _mac)]
Url = Annotated[str, scalar("URL", _url)]
PublicUrl = Annotated[str, scalar("URL", _public_url)]
Endpoint = Annotated[str, scalar("host or URL", _endpoint)]
LabelKey = Annotated[str, scalar("label key", _label_key)]
LabelValue = Annotated[str, scalar("label value", _label_value, str, "number", "boolean", "null")]
Taint = Annotated[NodeTaint, scalar("key=value:Effect", _taint)]
Hostname = Annotated[str, matching("hostname", _LABEL, _HOSTNAME_FIX)]
Prefix = Annotated[str, matching("hostname prefix", r"[a-z0-9][a-z0-9-]*", _HOSTNAME_FIX)]
Domain = Annotated[
    str,
    matching(
        "domain",
        rf"(?=.{{1,189}}$){_DOMAIN}",
        "Write it like example.com.",
        lambda name: name.lower().removesuffix("."),
    ),
]
San = Annotated[str, scalar("DNS name or IP address", _san)]
Identifier = Annotated[str, matching("name", r"[A-Za-z0-9][\w.-]*", "Use letters, digits, '-', '_' and '.'.")]
DiskName = Annotated[str, matching("disk name", rf"(?=.{{1,20}}$){_LABEL}", "Use up to 20 of a-z, 0-9 and '-'.")]
Device = Annotated[str, matching("device path", r"/dev/[\w./:+=@-]+", "Write it like /dev/sda or /dev/disk/by-id/...")]
Slot = Annotated[str, matching("disk slot", r"(scsi|virtio|sata)0", "Write scsi0, virtio0 or sata0.", str.lower)]
Tag = Annotated[str, matching("tag", r"[a-z0-9_][a-z0-9_+.-]*", "Use letters, digits, '_', '+', '.', '-'.", str.lower)]
KernelArg = Annotated[str, scalar("kernel argument", _kernel_arg)]
Glob = Annotated[str, scalar("glob", str), BeforeValidator(_quoted)]
SizeMatch = Annotated[
    str, matching("size condition", r"([<>]=?|==)? *[\d.]+ *([KMGTP]i?B)?", "Write it like '<= 500GB'.")
]
Registry = Annotated[str, matching("registry", rf"\*|{_DOMAIN}(:\d+)?", "Write it like docker.io, or *.", str.lower)]
SchematicId = Annotated[str, matching("schematic id", r"[0-9a-f]{64}", "Copy all 64 hex digits.", str.lower)]
Image = Annotated[str, matching("image reference", r"[\w.:/-]+(@sha256:\w+)?", "Write it like host/name:tag.")]
Iso = Annotated[str, matching("ISO", r"factory|[\w.-]+:iso/[^,]+", "Write factory, or like local:iso/talos.iso.")]
Extension = Annotated[
    str,
    matching(
        "extension name",
        r"[\w.-]+/[\w.-]+",
        "Write it like iscsi-tools, with no registry or version.",
        lambda name: (name if "/" in name else f"siderolabs/{name}").lower(),
    ),
]
