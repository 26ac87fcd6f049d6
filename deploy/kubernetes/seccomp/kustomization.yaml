# Copies iobench.json to every node. It writes to the nodes' disks, so it is for an administrator:
#   kubectl apply -k deploy/kubernetes/seccomp
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
images:
  - name: iobench
    newName: iobench # where you pushed the image
    newTag: latest
resources: [installer.yaml]
configMapGenerator:
  - {name: iobench-seccomp, files: [iobench.json]}
