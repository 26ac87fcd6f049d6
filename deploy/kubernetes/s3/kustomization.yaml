# The target is a bucket. Set its name and its endpoint, or for AWS remove the endpoint. Each pod
# reads the keys from the Secret, so that they never pass between pods:
#   kubectl create secret generic iobench-s3 --from-file=credentials=FILE
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: IOBENCH_TARGET, value: "s3://bench"}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: AWS_ENDPOINT_URL, value: "http://minio:9000"}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/s3/credentials}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: s3, secret: {secretName: iobench-s3}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: s3, mountPath: /etc/s3, readOnly: true}
  - target: {kind: MPIJob}
    patch: |
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/env/-
        value: {name: IOBENCH_TARGET, value: "s3://bench"}
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/env/-
        value: {name: AWS_ENDPOINT_URL, value: "http://minio:9000"}
      - op: add
        path: /spec/mpiReplicaSpecs/Launcher/template/spec/containers/0/env/-
        value: {name: AWS_SHARED_CREDENTIALS_FILE, value: /etc/s3/credentials}
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/volumes/-
        value: {name: s3, secret: {secretName: iobench-s3}}
      - op: add
        path: /spec/mpiReplicaSpecs/Worker/template/spec/containers/0/volumeMounts/-
        value: {name: s3, mountPath: /etc/s3, readOnly: true}
