apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: iobench-seccomp
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: iobench-seccomp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: iobench-seccomp}
    spec:
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers:
        - name: install
          image: iobench
          command: [sh, -ec, "trap 'exit 0' TERM; cp /profile/iobench.json /node; sleep infinity & wait"]
          resources:
            limits: {cpu: 10m, memory: 32Mi}
          securityContext:
            runAsUser: 0 # who owns the kubelet's folder
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: profile, mountPath: /profile}
            - {name: node, mountPath: /node}
      volumes:
        - {name: profile, configMap: {name: iobench-seccomp}}
        - {name: node, hostPath: {path: /var/lib/kubelet/seccomp, type: DirectoryOrCreate}}
