# iobench on several nodes, with Kubeflow's MPI Operator. kustomization.yaml chooses its target.
# The workers make the load, and the launcher shows and saves the result.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: iobench
spec:
  mpiImplementation: MPICH
  slotsPerWorker: 1
  sshAuthMountPath: /home/iobench/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 0 # a failed measurement is an answer, and is not tried again
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: iobench
              image: iobench
              command: [iobench-launcher]
              args: [get, "--nodes=1,2", --size=64MiB, --objects=256, --duration=30s]
              # The ranks get these variables too, and none of those that a worker is given.
              env:
                - {name: AWS_EC2_METADATA_DISABLED, value: "true"} # "false" to use the node's own S3 role
                # The workers call back by address, as this pod's name may not be in the DNS yet.
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                - {name: IOBENCH_MPIEXEC, value: mpiexec -localhost $(POD_IP)}
              resources:
                requests: {cpu: 1, memory: 1Gi}
                limits: {memory: 1Gi}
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
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        metadata:
          labels: {app.kubernetes.io/name: iobench-worker}
        spec:
          containers:
            - name: iobench
              image: iobench
              command: [iobench-worker]
              readinessProbe:
                tcpSocket: {port: 2222}
              resources:
                requests: {cpu: 4, memory: 8Gi}
                limits: {memory: 8Gi} # a limit on CPU would pause the load, and show as latency
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {}}
          # Two workers on one node would share its network card.
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app.kubernetes.io/name: iobench-worker}
          automountServiceAccountToken: false
          enableServiceLinks: false
          terminationGracePeriodSeconds: 300 # time to remove the data after a stop
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
