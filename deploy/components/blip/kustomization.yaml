# BLIP, the verifier of the SRR paper, in place of SigLIP 2.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: labelsieve
    behavior: merge
    literals:
      - LABELSIEVE_VERIFIER=blip,dinov2
