# The few values that decide whether Cilium can start on a node. The defaults are the real chart's traps.
k8sServiceHost: ""
k8sServicePort: ""
kubeProxyReplacement: "false"
operator: {replicas: 2}
securityContext:
  capabilities:
    ciliumAgent: [NET_ADMIN, SYS_MODULE]
