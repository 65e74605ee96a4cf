# yaml-language-server: $schema=../docs/stack.schema.json
# k3s with Cilium on this machine's libvirt, from Ubuntu's cloud image, in a NAT network of its own.
config:
  boatyard:name: dock
  boatyard:k3s:
    version: v1.34.3+k3s1
  boatyard:libvirt:
    image: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
  boatyard:network:
    cidr: 10.78.0.0/24
    vip: 10.78.0.10
    domain: dock.test
  boatyard:pools:
    server: {role: controlplane, count: 1, firstAddress: 10.78.0.11, disk: 20GiB}
    agent:
      count: 1
      memory: 2GiB
      disk: 20GiB
      dataDisks:
        data: {size: 32GiB}
      labels: {node-role.kubernetes.io/worker: "", example.net/zone: a}
      taints: ["example.net/batch=true:PreferNoSchedule"]
  boatyard:addons:
    cilium: {version: 1.18.12}
