#!/bin/sh
# usage: KUBEADM IGNORED_CHECKS PULL_POLICY_MINOR
# Runs the preflight phase of `kubeadm upgrade node` and prints its complaints. Exits with 3 if it fails.
set -eu
kubeadm=$1 pull_policy_minor=$3
set -- "--ignore-preflight-errors=$2"
# kubeadm takes a kubeconfig's relative paths from the working directory, and everything else from the file's own.
cd /etc/kubernetes
version=$("$kubeadm" version -o short)
minor=${version#v1.}

# An earlier minor has no setting against pulling images.
if [ "${minor%%.*}" -ge "$pull_policy_minor" ]; then
  config=$(mktemp -t cpjoin-preflight.XXXXXX)
  trap 'rm -f "$config"' EXIT
  # A missing annotation is waited for as long as an API call may take.
  cat >"$config" <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
node: {imagePullPolicy: Never}
timeouts: {kubernetesAPICall: $((10 * ${CPJOIN_PACE:-1}))s}
END
  set -- "$@" --config "$config"
fi
{ timeout $((280 * ${CPJOIN_PACE:-1})) "$kubeadm" upgrade node phase preflight "$@" >/dev/null </dev/null; } 2>&1 || exit 3
