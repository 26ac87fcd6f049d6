# The target is a claim that you have. Set its name, and set runAsUser and runAsGroup in job.yaml or
# mpijob.yaml to a user who may write there. Do not add fsGroup: Kubernetes may then change the
# group and the permissions of every file on the volume.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: data, persistentVolumeClaim: {claimName: iobench-data}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: data, mountPath: /data}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: IOBENCH_TARGET, value: /data}
  - target: {kind: MPIJob}
    patch: |
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/volumes/-
        value: {name: data, persistentVolumeClaim: {claimName: iobench-data}}
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/containers/0/volumeMounts/-
        value: {name: data, mountPath: /data}
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/env/-
        value: {name: IOBENCH_TARGET, value: /data}
