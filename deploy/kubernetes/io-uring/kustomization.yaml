# The pods that make load may use io_uring. Their nodes need the profile that ../seccomp installs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/securityContext/seccompProfile
        value: {type: Localhost, localhostProfile: iobench.json}
  - target: {kind: MPIJob}
    patch: |
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/securityContext/seccompProfile
        value: {type: Localhost, localhostProfile: iobench.json}
