package renewal

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type pair struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

func (p pair) pem() []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Raw}) }

func (p pair) kubeconfig() []byte {
	return kubeconfigWith("client-certificate-data: " + base64.StdEncoding.EncodeToString(p.pem()))
}

func kubeconfigWith(user string) []byte {
	return fmt.Appendf(nil, "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"+
		"clusters: [{name: k, cluster: {server: s}}]\nusers: [{name: u, user: {%s}}]", user)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sign makes a certificate that has that many days left. With no signer, it is a CA.
func sign(t *testing.T, signer *pair, daysLeft int, name string) pair {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: today.AddDate(0, 0, daysLeft), IsCA: signer == nil,
		BasicConstraintsValid: true,
	}
	if signer == nil {
		signer = &pair{template, key}
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, signer.Certificate, public, signer.key)
	must(t, err)
	parsed, err := x509.ParseCertificate(raw)
	must(t, err)
	return pair{parsed, key}
}

func design(t *testing.T, configuration, schedulerFlags string, contents map[string][]byte) Plan {
	t.Helper()
	config, err := kubeadm.ParseClusterConfiguration(
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.33.4\n" + configuration)
	must(t, err)
	scheduler, err := staticpod.ParsePod(
		[]byte("{kind: Pod, spec: {volumes: [{name: v, hostPath: {path: /srv}}], containers: [{command: [" +
			schedulerFlags + "], volumeMounts: [{name: v, mountPath: /in}]}]}}"))
	must(t, err)
	files := host.Files{}
	for name, content := range contents {
		if !strings.HasPrefix(name, "/") {
			name = kubeadm.KubernetesDir + "/" + name
		}
		files[name] = host.NewFile(name, content, 0o600)
	}
	return Design(Node{
		Config: config, Manifests: staticpod.Manifests{kubeadm.Scheduler: scheduler}, Files: files,
		HasKey: files.Has, Now: today,
	})
}

func expect(t *testing.T, credentials []Credential, want ...string) {
	t.Helper()
	var got []string
	for _, credential := range credentials {
		got = append(got, strings.ReplaceAll(credential.Path+" as "+credential.slot, kubeadm.KubernetesDir+"/", ""))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARenewalNeverShortensALife(t *testing.T) {
	ca := sign(t, nil, 40000, "ca")
	files := map[string][]byte{
		"pki/ca.crt": ca.pem(), "pki/ca.key": nil,
		"pki/apiserver.crt": sign(t, &ca, 36500, "api").pem(), "admin.conf": sign(t, &ca, 300, "admin").kubeconfig(),
	}
	plan := design(t, "", "", files)
	expect(t, plan.Renew, "admin.conf as admin.conf")
	expect(t, plan.Outlast, "pki/apiserver.crt as pki/apiserver.crt")
	if plan.IsKubeadms() || len(plan.Notice("n1")) != 1 {
		t.Error("kubeadm must not be left to renew, and the user must be told")
	}
	expect(t, design(t, "certificateValidityPeriod: 240h", "", files).Renew)
	expect(t, design(t, "certificateValidityPeriod: 900000h", "", files).Outlast)
}

func TestAllThatTheNodeUsesIsRenewed(t *testing.T) {
	ca, proxyCA := sign(t, nil, 3000, "ca"), sign(t, nil, 3000, "front-proxy")
	plan := design(t, "", "--kubeconfig=/in/own, --tls-cert-file=/in/tls.pem, --tls-private-key-file=/in/key.pem",
		map[string][]byte{
			"pki/ca.crt": ca.pem(), "pki/ca.key": nil, "pki/front-proxy-ca.crt": proxyCA.pem(),
			"pki/front-proxy-ca.key": nil,
			"kubelet.conf":           sign(t, &ca, 9, "system:node:n1").kubeconfig(),
			"admin.conf":             kubeconfigWith("client-certificate: admin.pem, client-key: admin.key"),
			"admin.pem":              sign(t, &ca, 9, "admin").pem(),
			"/srv/own":               sign(t, &ca, 9, "scheduler").kubeconfig(),
			"/srv/tls.pem":           sign(t, &proxyCA, 9, "metrics").pem(),
		})
	expect(t, plan.Renew, "/srv/own as scheduler.conf", "/srv/tls.pem as pki/front-proxy-client.crt",
		"admin.pem as pki/apiserver.crt", "kubelet.conf as scheduler.conf")
	if sources := plan.Sources("/out"); len(sources) != 6 || sources["/srv/key.pem"] != sources["/srv/tls.pem"]+".key" {
		t.Errorf("the sources are %v", sources)
	}
}

func TestWhatIsNotOursToSignIsLeft(t *testing.T) {
	const rotated = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	ca, proxyCA, corporate := sign(t, nil, 3000, "ca"), sign(t, nil, 3000, "front-proxy"),
		sign(t, nil, 3000, "corporate")
	plan := design(t, "", "", map[string][]byte{
		"pki/ca.crt": ca.pem(), "pki/ca.key": nil, "pki/front-proxy-ca.crt": proxyCA.pem(),
		"pki/apiserver.crt":          sign(t, &corporate, 9, "api").pem(),
		"pki/front-proxy-client.crt": sign(t, &proxyCA, 9, "proxy").pem(),
		"kubelet.conf":               kubeconfigWith("client-certificate: " + rotated + ", client-key: " + rotated),
		rotated:                      sign(t, &ca, 9, "system:node:n1").pem(),
	})
	expect(t, slices.Concat(plan.Renew, plan.Outlast))
}

func TestARenewedCopyIsChecked(t *testing.T) {
	old := sign(t, nil, 100, "api")
	for want, next := range map[string]pair{
		"": sign(t, nil, 365, "api"), "has not renewed": old, "shorten": sign(t, nil, 99, "api"),
		"but it was for api": sign(t, nil, 365, "other"),
	} {
		_, err := Credential{Path: "a.crt", Key: "a.key", Old: old.Certificate}.successor(
			host.Files{"0": {Data: next.pem()}}, "0")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAServerThatDemandsACertificateStillShowsItsOwn(t *testing.T) {
	own := sign(t, nil, -1, "etcd")
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: own.key}},
			ClientAuth:   tls.RequireAnyClientCert,
			MaxVersion:   version,
		})
		must(t, err)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = conn.(*tls.Conn).HandshakeContext(t.Context())
				conn.Close()
			}
		}()
		got, err := PresentedAt(t.Context(), func(ctx context.Context, address string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "tcp", address)
		}, listener.Addr().String())
		listener.Close()
		if err != nil || !got.Equal(own.Certificate) {
			t.Errorf("%s: %v", tls.VersionName(version), err)
		}
	}
}
