apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium}
spec:
  selector: {matchLabels: {k8s-app: cilium}}
  template:
    metadata: {labels: {k8s-app: cilium}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: cilium:{{ .Chart.Version }}
          env:
            - {name: API, value: "{{ .Values.k8sServiceHost }}:{{ .Values.k8sServicePort }}"}
            - {name: REPLACES_KUBE_PROXY, value: "{{ .Values.kubeProxyReplacement }}"}
          securityContext:
            capabilities: {add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cilium-operator}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector: {matchLabels: {io.cilium/app: operator}}
  template:
    metadata: {labels: {io.cilium/app: operator}}
    spec:
      hostNetwork: true
      tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}, {key: node-role.kubernetes.io/control-plane}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {io.cilium/app: operator}}}
      containers:
        - {name: operator, image: "cilium-operator:{{ .Chart.Version }}"}
