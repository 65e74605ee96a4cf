"""The keys of k3s's config.yaml, as of 1.32 to 1.36. k3s drops a key that it does not know, with only a log line."""

_AGENT = """
airgap-extra-registry alsologtostderr bind-address config container-runtime-endpoint data-dir debug default-runtime
disable-default-registry-endpoint docker enable-pprof flannel-cni-conf flannel-conf flannel-iface
image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint kube-proxy-arg kubelet-arg
lb-server-port log node-external-dns node-external-ip node-internal-dns node-ip node-label node-name node-taint
nonroot-devices pause-image prefer-bundled-bin private-registry protect-kernel-defaults resolv-conf rootless selinux
server snapshotter token token-file v vmodule vpn-auth vpn-auth-file with-node-id disable-apiserver-lb
"""
_SERVER = """
advertise-address advertise-port agent-token agent-token-file apiserver-bind-address apiserver-port cluster-cidr
cluster-domain cluster-init cluster-reset cluster-reset-restore-path datastore-cafile datastore-certfile
datastore-endpoint datastore-keyfile default-local-storage-path disable disable-agent disable-apiserver
disable-controller-manager disable-etcd disable-kube-proxy disable-scheduler etcd-arg etcd-disable-snapshots
etcd-expose-metrics etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret
etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-insecure etcd-s3-proxy etcd-s3-region etcd-s3-retention
etcd-s3-secret-key etcd-s3-session-token etcd-s3-skip-ssl-verify etcd-s3-timeout etcd-snapshot-compress
etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval etcd-snapshot-retention
etcd-snapshot-schedule-cron helm-controller-arg helm-job-image https-listen-port kine-tls kube-apiserver-arg
kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg kube-controller-manager-arg
kube-scheduler-arg secrets-encryption service-cidr service-node-port-range servicelb-namespace supervisor-port
system-default-registry tls-san tls-san-security write-kubeconfig write-kubeconfig-group write-kubeconfig-mode
write-kubeconfig-name
"""
_CRITICAL = """
cluster-dns disable-cloud-controller disable-helm-controller disable-network-policy egress-selector-mode
embedded-registry flannel-backend flannel-external-ip flannel-ipv6-masq secrets-encryption-provider supervisor-metrics
"""
_OWNERS = {
    "Use k3s.token": "token token-file",
    "Use `labels`": "node-label",
    "Use `taints`": "node-taint",
    "Use the node's name": "node-name with-node-id",
    "Use the node's `address`": "node-ip",
    "Use network.endpoint": "server https-listen-port supervisor-port",
    "Use network.apiSans": "tls-san",
    "Use network.podCidr": "cluster-cidr",
    "Use network.serviceCidr": "service-cidr",
    "Use network.clusterDomain": "cluster-domain",
    "Use network.cni": "disable-kube-proxy",
    "Remove it": "agent-token agent-token-file cluster-init cluster-reset cluster-reset-restore-path config data-dir "
    "datastore-endpoint disable-agent disable-apiserver disable-apiserver-lb disable-etcd lb-server-port rootless "
    "secrets-encryption",
}

CRITICAL = frozenset(_CRITICAL.split())
"""A server only joins if these equal its peers'."""
AGENT = frozenset(_AGENT.split())
SERVER = (AGENT - {"disable-apiserver-lb"}) | CRITICAL | frozenset(_SERVER.split())
OWNED = {key: fix for fix, keys in _OWNERS.items() for key in keys.split()}
"""What Boatyard sets or relies on, with what to do instead."""
