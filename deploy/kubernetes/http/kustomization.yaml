# Lets the scorers answer POST /predict. The overlay must make the secret stream-elm-token.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service.yaml

patches:
  - path: scorers.yaml
