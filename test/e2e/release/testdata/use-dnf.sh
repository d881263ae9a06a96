#!/bin/sh
# usage: INSTALLED_VERSION NEXT_VERSION NEXT_PROGRAMS
# Makes signed per-minor repositories on this node, and leaves it as Kubernetes' instructions for dnf would.
set -eu
mkdir -p /etc/rpm /etc/dnf/vars /etc/yum.repos.d /srv/rpm
# Debian's rpm keeps its database in the home directory, and its dnf cannot tell the distribution's version.
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
echo 12 >/etc/dnf/vars/releasever
# It also turns on a plugin that other distributions package apart, and that wants a repository of its own.
for plugin in /etc/dnf/*plugins/local.conf; do printf '[main]\nname=local\nenabled=0\n' >"$plugin"; done
[ -e /usr/bin/dnf ] || ln -s dnf5 /usr/bin/dnf
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
gpg --batch --passphrase= --quick-generate-key lab rsa2048 sign never

cat >/run/kubernetes.spec <<'SPEC'
Name: kubelet
Version: %{kubernetes}
Release: 150500.1.1
Summary: kubelet
License: Apache-2.0
AutoReqProv: no
Requires: kubernetes-cni >= %{kubernetes}
%description
%package -n kubeadm
Summary: kubeadm
AutoReqProv: no
%description -n kubeadm
%package -n kubectl
Summary: kubectl
AutoReqProv: no
%description -n kubectl
%package -n kubernetes-cni
Summary: A dependency that has to move with the kubelet
Provides: /bin/sh
%description -n kubernetes-cni
%install
install -D -t %{buildroot}/usr/bin %{programs}/kubeadm %{programs}/kubelet %{programs}/kubectl
mkdir -p %{buildroot}/etc/sysconfig
echo '# From kubelet %{kubernetes}' >%{buildroot}/etc/sysconfig/kubelet
%post
[ "$1" -eq 1 ] || systemctl try-restart kubelet
%files
/usr/bin/kubelet
%config(noreplace) /etc/sysconfig/kubelet
%files -n kubeadm
/usr/bin/kubeadm
%files -n kubectl
/usr/bin/kubectl
%files -n kubernetes-cni
SPEC

publish() { # VERSION PROGRAMS
  repository=/srv/rpm/core:/stable:/v${1%.*}/rpm
  mkdir -p "$repository"
  rpmbuild -bb --quiet -D "kubernetes $1" -D "programs $2" -D "_rpmdir $repository" -D '_binary_payload w0.ufdio' \
    -D '__os_install_post %nil' -D '_build_id_links none' /run/kubernetes.spec
  rpmsign --addsign -D '_gpg_name lab' -D '__gpg /usr/bin/gpg' "$repository"/*/*.rpm
  createrepo_c --quiet "$repository"
  gpg --export --armor >"$repository/repodata/repomd.xml.key"
}
publish "$1" /usr/bin
publish "$2" "$3"
gpgconf --kill gpg-agent

systemd-run --unit repository python3 -m http.server --bind 127.0.0.1 --directory /srv/rpm 8099
url=http://127.0.0.1:8099/core:/stable:/v${1%.*}/rpm/
curl -fs --retry 60 --retry-delay 1 --retry-connrefused -o /dev/null "$url"
cat >/etc/yum.repos.d/kubernetes.repo <<REPO
[kubernetes]
name=Kubernetes
baseurl=$url
enabled=1
gpgcheck=1
gpgkey=${url}repodata/repomd.xml.key
exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni
REPO
dnf install --assumeyes --setopt=disable_excludes=kubernetes kubelet kubeadm kubectl
