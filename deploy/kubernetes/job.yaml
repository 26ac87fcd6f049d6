# iobench on one node. kustomization.yaml chooses its target.
apiVersion: batch/v1
kind: Job
metadata:
  name: iobench
spec:
  backoffLimit: 0 # a failed measurement is an answer, and is not tried again
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: iobench
          image: iobench
          args: [get, --size=64MiB, --objects=256, --duration=30s]
          env:
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"} # "false" to use the node's own S3 role
          resources:
            requests: {cpu: 4, memory: 8Gi}
            limits: {memory: 8Gi} # a limit on CPU would pause the load, and show as latency
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: reports, mountPath: /work/reports}
      initContainers:
        # A sidecar, which is stopped once iobench has ended, and then prints the report to its log.
        - name: report
          image: iobench
          restartPolicy: Always
          command: [sh, -c, "trap 'tar cz reports | base64; exit 0' TERM; sleep infinity & wait"]
          resources:
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: reports, mountPath: /work/reports, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: reports, emptyDir: {}}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300 # time to remove the data after a stop
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
