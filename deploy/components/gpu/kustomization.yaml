# Gives an NVIDIA GPU to each Deployment that runs a model.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target: {kind: Deployment, labelSelector: labelsieve.io/runs-model}
  # Batches are larger on a GPU. The one-process Pod's limit has room for them already.
  - target: {kind: Deployment, name: labelsieve-(clip|similarity|trainer)}
    patch: |-
      - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 24Gi}
  # A surge would wait for a spare GPU.
  - target: {kind: Deployment, name: labelsieve-(clip|similarity)}
    patch: |-
      - op: add
        path: /spec/strategy
        value: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
