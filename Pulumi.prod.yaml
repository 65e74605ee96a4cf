# yaml-language-server: $schema=docs/stack.schema.json
# A highly available cluster on Proxmox, with a GPU pool. Put in your own hosts and addresses, then the token:
#   pulumi config set --secret --path proxmox.apiToken
config:
  boatyard:name: prod
  boatyard:talos:
    version: v1.12.6
    kubernetesVersion: v1.34.3
    extensions: [iscsi-tools, util-linux-tools]
  boatyard:proxmox:
    endpoint: https://proxmox.example.org:8006
    hosts: [pve1, pve2, pve3]
    cpuType: x86-64-v3
    tags: [kubernetes]
  boatyard:network:
    cidr: 198.51.100.0/24
    gateway: 198.51.100.1
    nameservers: [198.51.100.1]
    vip: 198.51.100.10
    apiSans: [kubernetes.example.org]
  boatyard:pools:
    control:
      role: controlplane
      count: 3
      firstAddress: 198.51.100.11
      cores: 4
      memory: 8GiB
      proxmox: {firstVmId: 1011}
    worker:
      count: 3
      firstAddress: 198.51.100.21
      cores: 8
      memory: 32GiB
      disk: 100GiB
      dataDisks:
        storage: {size: 500GiB}
      labels: {node-role.kubernetes.io/worker: ""}
      proxmox: {firstVmId: 1021}
    gpu:
      count: 1
      firstAddress: 198.51.100.51
      cores: 8
      memory: 32GiB
      disk: 200GiB
      gpu: nvidia
      taints: ["nvidia.com/gpu=present:NoSchedule"]
      proxmox: {firstVmId: 1051, hosts: [pve3], pciMappings: [gpu]}
  boatyard:addons:
    cilium: {version: 1.18.12}
