"""The first build of a k3s cluster on each platform, and the hosts and settings that it refuses."""

import json

import pytest
import yaml

from scenarios.checks import PLAIN, WORKER, assert_urns, build

SERVER = {
    "labels": {"node-role.kubernetes.io/control-plane": "true"},
    "taints": {"node-role.kubernetes.io/control-plane"},
}
ODD = 'it\'s "$(touch /tmp/ran)" `touch /tmp/ran` \\n é: 日本 #'
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGqvMQGLDMv17/SctdSrIM5oBci1HmswVrNhQKLyi990"
UP = "pulumi up --yes --skip-preview"


def k3s_config(lab, node):
    return yaml.safe_load(lab.on(node, "cat /etc/rancher/k3s/config.yaml"))


def files(lab, node):
    """All that k3s or Boatyard could have touched on a host."""
    return lab.on(node, "find /etc /usr/local /var/lib/rancher /var/tmp /var/mnt -type f -exec md5sum {} + | sort")


@pytest.mark.long
def test_shared_stack(start):
    lab = start("../shared/stacks/k3s-proxmox.yaml")
    before = build(lab, {f"server-{n}": SERVER for n in "123"} | {f"agent-{n}": PLAIN for n in "12"})
    assert lab.run("stat -c %a edge.kubeconfig") == "600\n"
    assert "agent-2" in lab.run("kubectl --kubeconfig edge.kubeconfig get nodes")
    lab.destroy(leaves=before)
    lab.run("test ! -e edge.kubeconfig")


@pytest.mark.long
def test_proxmox_example(start):
    lab = start("examples/k3s-proxmox.yaml")
    for vm_id in (500, 501):
        lab.proxmox("/nodes/pve1/qemu", f"-dvmid={vm_id}", "-dname=twin")
        lab.proxmox(f"/nodes/pve1/qemu/{vm_id}/template", "-XPOST")
    for template, words in {"debian": "The token sees these: twin (500", "twin": "Give the id of one"}.items():
        with lab.trial():
            with lab.edit() as config:
                config["proxmox"]["template"] = template
            shown = lab.fails("pulumi up --yes")
            assert f"proxmox.template: '{template}', for " in shown
            assert words in shown
    assert not lab.events()

    before = build(lab, {f"server-{n}": SERVER for n in "123"} | {"agent-1": PLAIN, "storage-1": PLAIN})
    assert_urns(lab, "k3s.urns")
    assert lab.etcd_members("203.0.113.12") == {"server-1", "server-2", "server-3"}
    # The channel has moved on with each run since.
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in lab.nodes().values()} == {"v1.34.3+k3s1"}
    assert lab.run("pulumi stack output kubernetesVersion") == "v1.34.3+k3s1\n"
    assert (
        lab.run("kubectl --kubeconfig yard.kubeconfig config view -o jsonpath={..server}")
        == "https://203.0.113.10:6443"
    )
    sizes = lab.on(
        "storage-1", "for disk in bulk fast; do blockdev --getsize64 $(findmnt -no SOURCE /var/mnt/$disk); done"
    )
    assert sizes.split() == [str(500 << 20), str(50 << 20)]
    vm_id = next(thing.split()[1] for thing in lab.inventory() if "yard-storage-1 on pve1" in thing)
    vm = lab.proxmox(f"/nodes/pve1/qemu/{vm_id}/config")
    assert (vm["sockets"], vm["numa"], vm["ciuser"], vm["searchdomain"]) == (2, 1, "ops", "example.com")
    assert ("tag=30" in vm["net0"], "tag=40" in vm["net1"]) == (True, True)

    # An agent's token does not open the servers' routes.
    server, agent = k3s_config(lab, "server-2"), k3s_config(lab, "agent-1")
    assert agent["token"].endswith(f"::node:{server['agent-token']}")
    assert server["agent-token"] not in server["token"]
    assert server["secrets-encryption"] is True

    # P5: the founder is like any other. With an empty disk it joins, and the VIP has not needed it.
    assert lab.on("server-1", "ls -A /etc/rancher/k3s/config.yaml.d") == ""
    lab.run("lab erase server-1")
    lab.run(lab.step("yard-server-1-member", "member"))
    assert lab.etcd_members("203.0.113.11") == {"server-1", "server-2", "server-3"}

    # With no peer to reach, it founds nothing: not through the step, nor by itself.
    lab.run("lab off server-2; lab off server-3")
    lab.on("server-1", "pkill -9 -f 'lab[.]k3s'; rm -r /var/lib/rancher/k3s/server/db")
    lab.on("server-1", "until journalctl -u k3s | grep 'failed to get CA certs'; do sleep 1; done")
    lab.run("lab erase server-1")
    assert "gave up waiting for the Kubernetes API" in lab.fails(
        lab.step("yard-server-1-member", "member", boot_timeout=15)
    )
    assert [event["machine"] for event in lab.events("founded")] == ["server-1"]
    lab.destroy(leaves=before)


@pytest.mark.long
def test_dhcp_needs_the_guest_agent(start):
    lab = start("""
        config:
          boatyard:name: mute
          boatyard:k3s: {version: v1.34.3+k3s1}
          boatyard:network: {cni: flannel}
          boatyard:proxmox: {hosts: [pve], template: 9000}
          boatyard:pools:
            server: {role: controlplane, count: 1}
        """)
    before = lab.inventory()
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["server"] |= {"bootTimeout": "3s", "proxmox": {"template": "no-agent"}}
        assert "server-1: the QEMU guest agent (qemu-guest-agent" in lab.fails(UP)
    lab.destroy(leaves=before)
    lab.up()
    assert lab.ready() == {"server-1"}
    assert not lab.nodes()["server-1"]["spec"].get("taints")
    lab.settled()
    lab.destroy(leaves=before)


@pytest.mark.long
def test_libvirt_example(start):
    lab = start("examples/k3s-libvirt.yaml")
    password = f"{ODD}\nroot:x"
    lab.run("cat >> /run/lab/secrets", f"{ODD}\n")
    with lab.edit() as config:
        config["ssh"] = {"user": "odd", "authorizedKeys": f"{KEY} {ODD[::-1]}\r\n"}
        config["k3s"]["config"] = {"pause-image": f"{ODD[::-1]}\nserver: x"}
        config["network"]["mirrors"] = {"docker.io": "https://ci:p%40ss@mirror.example.com"}
    lab.run("pulumi config set --secret --path ssh.password", password)
    before = build(lab, {"server-1": SERVER, "agent-1": WORKER | {"taints": {"example.net/batch"}}})

    assert "Valid cloud-config" in lab.on("agent-1", "cloud-init schema -c /var/lib/cloud/seed/nocloud/user-data")
    convert = "cloud-init devel net-convert -k yaml -D debian -O netplan -d /tmp/net -p"
    network = lab.on("server-1", f"{convert} /var/lib/cloud/seed/nocloud/network-config; cat /tmp/net/etc/netplan/*")
    card = yaml.safe_load(network)["network"]["ethernets"]["eth0"]
    assert (card["addresses"], card["nameservers"]["search"]) == (["10.78.0.11/24"], ["dock.test"])
    assert lab.on("agent-1", "findmnt -no SOURCE /var/mnt/data") == "/dev/vdb\n"
    assert "p@ss" in lab.on("agent-1", "cat /etc/rancher/k3s/registries.yaml")

    # Text stays text.
    assert k3s_config(lab, "agent-1")["pause-image"] == f"{ODD[::-1]}\nserver: x"
    assert f"{KEY} {ODD[::-1]}" in lab.on("agent-1", "cat ~odd/.ssh/authorized_keys").splitlines()
    shadow = lab.on("agent-1", "getent shadow odd | cut -d: -f2").strip()
    check = "import crypt, json, sys; text, hashed = json.load(sys.stdin); print(crypt.crypt(text, hashed) == hashed)"
    assert lab.run(f"lab exec agent-1 python3 -c '{check}'", json.dumps([password, shadow])) == "True\n"
    lab.on("agent-1", "test ! -e /tmp/ran")

    lab.run("umask 077; pulumi stack output sshPrivateKey --show-secrets > key")
    login = "ssh -F none -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null odd@10.78.0.11"
    assert lab.run(f"{login} sudo -n whoami") == "root\n"
    lab.destroy(leaves=before)


@pytest.mark.long
def test_life_of_existing_hosts(start):
    lab = start("examples/k3s-existing.yaml")
    for node in ("fir", "yew"):
        lab.on(node, "until cloud-init status | grep -q done; do sleep 0.5; done")

    def refused(node, words):
        before = files(lab, node)
        shown = lab.fails(UP)
        assert f"{node}: " in shown
        assert words in shown
        assert files(lab, node) == before

    with lab.trial():
        with lab.edit() as config:
            config["ssh"]["user"] = "nobody"
        refused("fir", "refuses the login of nobody. Check ssh.user")
    lab.on("fir", "sed -i s/NOPASSWD:/PASSWD:/ /etc/sudoers.d/9*")
    refused("fir", "ops cannot use sudo without a password")
    lab.on("fir", "sed -i s/PASSWD:/NOPASSWD:/ /etc/sudoers.d/9*; mkdir -p /var/lib/rancher/k3s/server/db")
    refused("fir", "already runs another cluster: it has /var/lib/rancher/k3s/server/db")
    lab.on("fir", "rm -r /var/lib/rancher")
    for edit, node, words in [
        ({"k3s": {"downloadUrl": "https://github.com/corrupt"}}, "fir", "the checksum of k3s is not the one"),
        ({"dataDisks": {"a": {"device": "/dev/sdz"}}}, "fir", "/dev/sdz is not blank, so it was left alone"),
    ]:
        with lab.trial():
            with lab.edit() as config:
                config["pools"]["server"] |= edit
            refused(node, words)
    assert not lab.events("founded")

    # One host by password and one by key, with no agent.
    lab.on("fir", "echo 'PasswordAuthentication yes' > /etc/ssh/sshd_config.d/0.conf; systemctl restart ssh")
    lab.on("fir", "rm ~ops/.ssh/authorized_keys")
    lab.run("lab exec fir chpasswd", f"ops:{ODD}")
    lab.run("cat >> /run/lab/secrets", f"{ODD}\n")
    lab.run("pulumi config set --secret --path pools.server.ssh.password", ODD)
    lab.run("sed 's/$/\\r/' /run/lab/key | pulumi config set --secret --path pools.agent.ssh.privateKey")
    lab.run("ssh-add -D; mkdir -p ~/.kube; cat > ~/.kube/config", OTHERS)
    lab.up()
    assert lab.ready() == {"fir", "yew"}
    assert lab.run("cat ~/.kube/config") == OTHERS
    lab.settled()

    # Once named, that file gains this cluster and loses nothing.
    with lab.edit() as config:
        config |= {"kubeconfigPath": "~/.kube/config", "kubeconfigMode": "0640"}
    lab.up()
    assert lab.run("kubectl config current-context; stat -c %a ~/.kube/config") == "work\n640\n"
    assert "yew" in lab.run("kubectl --context admin@attic get nodes")

    lab.on("yew", "mkdir /root/old; mv /etc/ssh/ssh_host* /root/old; ssh-keygen -A; systemctl restart ssh")
    with lab.trial():
        with lab.edit() as config:
            config["pools"]["agent"]["labels"] = {"a": "b"}
        refused("yew", "the SSH host key of yew.example.net has changed")
    lab.on("yew", "rm /etc/ssh/ssh_host*; mv /root/old/* /etc/ssh; systemctl restart ssh")

    # Another stack gets no further than looking, and its destroy leaves the hosts alone.
    lab.run("cp -a . ../other; cd ../other; pulumi stack init other; pulumi config cp -s lab -d other")
    assert "already runs fir of attic-" in lab.fails(f"cd ../other; pulumi config rm kubeconfigPath; {UP}")
    lab.run("cd ../other; pulumi destroy --yes --skip-preview; pulumi stack select lab")
    assert lab.ready() == {"fir", "yew"}

    # A destroy erases the cluster's own data: not a data disk, nor a volume that a pod had mounted.
    volume = "/var/lib/kubelet/pods/a/volumes/my data"
    lab.on("yew", "mkdir /srv/kubelet; ln -s /srv/kubelet /var/lib/kubelet")
    lab.on("yew", f"mkdir -p /srv/photos '{volume}'; touch /srv/photos/a /var/mnt/media/b")
    lab.on("yew", f"mount --bind /srv/photos '{volume}'")
    lab.destroy(leaves=set())
    assert lab.on("yew", "mount /dev/disk/by-id/ata-* /mnt; ls /srv/photos/a /mnt/b") == "/mnt/b\n/srv/photos/a\n"
    assert lab.on("yew", "ls -A /srv/kubelet") == ""
    for node in ("fir", "yew"):
        assert not [line for line in files(lab, node).splitlines() if "k3s" in line or "boatyard" in line]
    assert "192.0.2.10" not in lab.on("fir", "ip address")
    assert yaml.safe_load(lab.run("cat ~/.kube/config")) == yaml.safe_load(OTHERS)


OTHERS = """apiVersion: v1
kind: Config
clusters: [{name: work, cluster: {server: "https://work.example.com"}}]
users: [{name: me, user: {token: abc}}]
contexts: [{name: work, context: {cluster: work, user: me}}]
current-context: work
"""
