# A trial in a Kind cluster of one node. Without KVM there, sandboxes are emulated, which is not a security boundary.
image:
  repository: paddock
  tag: dev
  pullPolicy: Never

services:
  api: { replicas: 1 }
  scheduler: { replicas: 1 }
  snapshot-store: { replicas: 1 }
  credential-manager: { replicas: 1 }

nodeManager:
  nodeSelector:
    paddock/worker: null
  env:
    PADDOCK_VMM: qemu

nats:
  servers: 1

trial:
  enabled: true

networkPolicy:
  # Docker's networks, and the node's own address among the pods.
  nodeCidrs: [172.16.0.0/12, 10.244.0.1/32]
