# The plugin's krew manifest. `make dist` fills in the version, and an entry with its URL and SHA-256 for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: cpjoin
spec:
  version: v0.0.0-dev
  homepage: https://github.com/cpjoin/cpjoin
  shortDescription: Grow, shrink and upgrade a kubeadm control plane
  description: |
    Adds and removes control-plane nodes, upgrades a kubeadm cluster and renews its
    certificates, with only a kubeconfig. It checks first, and undoes what fails.
  caveats: |
    It works through privileged pods, so the rights that it needs amount to root on the nodes.
  platforms: []
