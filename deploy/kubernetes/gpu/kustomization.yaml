# Each pod that makes load gets a GPU, and reads into its memory.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu
        value: 1
      - op: add
        path: /spec/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --device=cuda
  - target: {kind: MPIJob}
    patch: |
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/containers/0/resources/limits/nvidia.com~1gpu
        value: 1
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/args/-
        value: --device=cuda
