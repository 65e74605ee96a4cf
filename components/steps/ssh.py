"""Running a script as root on a node. Keys, the password and the script stay out of every command line and file."""

import asyncio
import os
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple

import asyncssh

from .requests import Node
from .waiting import NotYet, Refused

_REFUSAL = 3
"""The exit status of a script that has looked, and will not go on."""


class Denied(NotYet):
    """A new VM may still be making the account."""


class Answer(NamedTuple):
    stdout: str
    host_key: str


def new_key() -> str:
    return asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()


def public_key(private: str) -> str:
    """Raises ValueError if the key is none, or needs a passphrase."""
    return _shown(asyncssh.import_private_key(private))


def changed_key(node: Node) -> Refused:
    return Refused(
        f"the SSH host key of {node.address} has changed since the first contact, so nothing was sent to it. Another "
        f"machine may have that address. If you installed {node.name} anew, raise its `generation`."
    )


def run(node: Node, stack_key: str, script: str, timeout: float = 60) -> Answer:
    try:
        return asyncio.run(asyncio.wait_for(_run(node, stack_key, script), timeout))
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        raise changed_key(node) if node.ssh.host_key else Refused(f"{node.address}: {error.reason}") from None
    except asyncssh.PermissionDenied:
        refusal = f"{node.address} refuses the login of {node.ssh.user}."
        if node.ssh.own:
            raise Denied(f"{refusal} Its image or template must run cloud-init at its first boot.") from None
        raise Refused(f"{refusal} Check ssh.user, and set ssh.privateKey or ssh.password, or load an agent.") from None
    except (OSError, asyncssh.Error) as error:
        raise NotYet(f"{node.address}:{node.ssh.port}: {str(error) or 'no answer in time'}") from None


async def _run(node: Node, stack_key: str, script: str) -> Answer:
    login = node.ssh
    # Ours go first, as sshd hangs up after six.
    keys: list[Any] = [asyncssh.import_private_key(key) for key in (login.private_key, login.own and stack_key) if key]
    async with AsyncExitStack() as stack:
        if not login.private_key and not login.password and os.environ.get("SSH_AUTH_SOCK"):
            with suppress(OSError, ValueError):
                keys += await (await stack.enter_async_context(asyncssh.connect_agent())).get_keys()
        connecting = asyncssh.connect(
            node.address or "",
            login.port,
            username=login.user,
            client_keys=keys or None,
            password=login.password,
            known_hosts=([asyncssh.import_public_key(login.host_key)], [], []) if login.host_key else None,
            # Nothing of this machine's own settings: the stack must work the same from any checkout.
            config=None,
            agent_path=None,
            x509_trusted_certs=None,
            connect_timeout=10,
            keepalive_interval=4,
            keepalive_count_max=2,
        )
        connection = await stack.enter_async_context(connecting)
        command = "sh -s" if login.user == "root" else "sudo -n sh -s"
        done = await connection.run(command, input=script, errors="replace")
        host_key = connection.get_server_host_key()
    said = " ".join(str(done.stderr).split())
    if done.exit_status == _REFUSAL:
        raise Refused(said)
    if done.exit_status == 0 and host_key:
        return Answer(str(done.stdout), _shown(host_key))
    if "sudo" in said and "started" not in str(done.stdout):
        raise Refused(
            f"{login.user} cannot use sudo without a password on {node.address} ({said}). "
            f"Put `{login.user} ALL=(ALL) NOPASSWD:ALL` in a file under /etc/sudoers.d there, or set ssh.user to root."
        )
    raise NotYet(said or "the connection was cut")


def _shown(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key().decode().split()[:2])
