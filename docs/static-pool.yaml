# Six simulated nodes to try the commands on.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  replicas: 6
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
