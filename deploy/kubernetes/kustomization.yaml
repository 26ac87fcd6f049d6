# Edit this file, then: kubectl apply -k deploy/kubernetes. docs/containers.md describes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  - name: iobench
    newName: iobench # where you pushed the image
    newTag: latest

# One of these. Each holds its iobench command.
resources:
  - job.yaml # one node
  # - mpijob.yaml # several nodes, with Kubeflow's MPI Operator

components:
  # One of these three is the target.
  - new-volume
  # - existing-volume
  # - s3

  # - gpu # needs an image that was built with CUDA
  # - io-uring # needs seccomp/ on the nodes
