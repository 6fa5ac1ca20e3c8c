# A Kubernetes cluster on this machine. `slipway explain` describes every field.
apiVersion: v1
release: kubernetes
metadata:
  name: @NAME@
baseDomain: local.test
controlPlane:
  name: master
  replicas: @MASTERS@
compute:
- name: worker
  replicas: @WORKERS@
platform:
  local: {}
  # local:
  #   egress: false                        # seal the cluster off from every network
  #   ports: [{host: 8080, node: 30080}]   # publish a NodePort on 127.0.0.1
  #   mounts: [{host: src, node: /src}]    # show a folder in every node
# kubernetes:
#   registries: [{name: "localhost:5001"}] # pull from a registry on this machine
