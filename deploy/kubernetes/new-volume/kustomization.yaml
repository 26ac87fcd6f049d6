# The target is a new volume for each pod, which is deleted with the pod. Set its size, and add
# storageClassName unless the cluster's default class is the one to measure.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: data
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 100Gi}}
      - op: add
        path: /spec/template/spec/securityContext/fsGroup
        value: 1000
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
        value:
          name: data
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 100Gi}}
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/securityContext/fsGroup
        value: 1000
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/containers/0/volumeMounts/-
        value: {name: data, mountPath: /data}
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/env/-
        value: {name: IOBENCH_TARGET, value: /data}
