package certs

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// desk is a workstation whose user, admin, has been issued a new certificate.
type desk struct {
	ca, old, renewed pair
	file             KubeconfigFile
}

func newDesk(t *testing.T) desk {
	ca, path := sign(t, nil, 3000, "kubernetes"), filepath.Join(t.TempDir(), "config")
	return desk{
		ca: ca, old: sign(t, &ca, 3, "admin", "a", "b"), renewed: sign(t, &ca, 365, "admin", "b", "a"),
		file: KubeconfigFile{
			Path: path, Replace: func(content []byte) error { return os.WriteFile(path, content, 0o600) },
		},
	}
}

func data(p pair) string { return base64.StdEncoding.EncodeToString(p.pem()) }

func (d desk) save(t *testing.T, existing string) (string, error) {
	t.Helper()
	if existing != "" {
		must(t, os.WriteFile(d.file.Path, []byte(existing), 0o600))
	}
	w, err := NewWorkstation(&rest.Config{
		Host:            "https://tunnel.invalid:8443",
		Proxy:           http.ProxyURL(&url.URL{Scheme: "socks5", Host: "proxy.invalid:1080"}),
		TLSClientConfig: rest.TLSClientConfig{CertData: d.old.pem(), CAData: d.ca.pem(), ServerName: "kubernetes"},
	}, "home")
	must(t, err)
	err = d.file.save(w, d.ca.Certificate, &clientcmdapi.AuthInfo{
		ClientCertificateData: d.renewed.pem(), ClientKeyData: []byte("new key"),
	})
	text, _ := os.ReadFile(d.file.Path)
	return string(text), err
}

func TestNewKubeconfigReachesTheClusterTheSameWay(t *testing.T) {
	for _, existing := range []string{
		"", "# nothing yet", "apiVersion: v1\nkind: Config\nclusters: null\nusers: []\ncurrent-context: \"\"\n",
	} {
		d := newDesk(t)
		text, err := d.save(t, existing)
		must(t, err)
		config, err := clientcmd.RESTConfigFromKubeConfig([]byte(text))
		must(t, err)
		if config.Host != "https://tunnel.invalid:8443" || config.ServerName != "kubernetes" ||
			string(config.CAData) != string(d.ca.pem()) ||
			string(config.CertData) != string(d.renewed.pem()) ||
			!strings.Contains(text, "proxy-url: socks5://proxy.invalid:1080") ||
			strings.HasPrefix(existing, "#") && !strings.Contains(text, existing) {
			t.Errorf("from %q:\n%s", existing, text)
		}
		if again, err := d.save(t, text); err != nil || again != text {
			t.Errorf("a second run must add nothing: %v\n%s", err, again)
		}
	}
}

func TestOnlyTheUsersOwnCredentialsChange(t *testing.T) {
	d := newDesk(t)
	otherCA := sign(t, nil, 3000, "kubernetes")
	must(t, os.WriteFile(filepath.Join(filepath.Dir(d.file.Path), "me.crt"), d.old.pem(), 0o600))
	const layout = `# my clusters
kind: Config
x-unknown: kept
users:
- name: mine # at home
  user:
    client-certificate-data: MINE
    client-key-data: KEY
    as: someone
- name: same-name-in-another-cluster
  user:
    client-certificate-data: FOREIGN
- name: fewer-groups
  user:
    client-certificate-data: FEWER
- name: token
  user: {token: abc}
- name: mine-in-files
  user:
FILES
`
	fill := func(mine pair, key, files string) *strings.Replacer {
		return strings.NewReplacer("MINE", data(mine), "KEY", key, "FILES", files)
	}
	others := strings.NewReplacer("FOREIGN", data(sign(t, &otherCA, 3, "admin", "a", "b")), "FEWER",
		data(sign(t, &d.ca, 3, "admin", "a")))
	expand := func(own *strings.Replacer) string {
		var text strings.Builder
		for line := range strings.Lines(layout) {
			if replaced := others.Replace(line); replaced != line {
				text.WriteString(replaced)
			} else {
				text.WriteString(own.Replace(line))
			}
		}
		return text.String()
	}
	got, err := d.save(t, expand(fill(d.old, "b2xk", "    client-certificate: me.crt\n    client-key: me.key")))
	must(t, err)
	const newKey = "bmV3IGtleQ=="
	if want := expand(fill(d.renewed, newKey,
		"    client-certificate-data: "+data(d.renewed)+"\n    client-key-data: "+newKey)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAnotherClustersNamesAndContextStay(t *testing.T) {
	const existing = `{"kind": "Config", "apiVersion": "v1", "current-context": "home",
		"clusters": [{"name": "home", "cluster": {"server": "https://other.invalid"}}], "users": [{"name": "home", "user": {"token": "abc"}}],
		"contexts": [{"name": "home", "context": {"cluster": "home", "user": "home"}}]}`
	text, err := newDesk(t).save(t, existing)
	must(t, err)
	config, err := clientcmd.Load([]byte(text))
	must(t, err)
	if !json.Valid([]byte(text)) || config.CurrentContext != "home" ||
		config.Clusters["home"].Server != "https://other.invalid" ||
		config.AuthInfos["home"].Token != "abc" || config.Contexts["home-2"] == nil ||
		string(config.AuthInfos["home-2"].ClientKeyData) != "new key" {
		t.Error(text)
	}
}

func TestFilesThatCannotBeKeptAreLeftAlone(t *testing.T) {
	d := newDesk(t)
	for existing, want := range map[string]string{
		"replicas: 3\n":                     "is not a kubeconfig",
		"just text":                         "is not a kubeconfig",
		"kind: Pod\napiVersion: v1\n":       "is not a kubeconfig",
		"users: [secret-key\n":              "is not a kubeconfig",
		"kind: Config\n---\nkind: Config\n": "more than one YAML document",
		"users:\n- name: a\n  user: {client-certificate-data: &c " + data(d.old) +
			"}\nclusters:\n- name: a\n  cluster: {certificate-authority-data: *c}\n": "anchors",
	} {
		text, err := d.save(t, existing)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret-key") ||
			text != existing {
			t.Errorf("%q: got %v, want %q; the file is now %q", existing, err, want, text)
		}
	}
}

func TestOnlyTheClustersOwnUsersAreReissued(t *testing.T) {
	d, stranger := newDesk(t), sign(t, nil, 30, "admin")
	if whyNotReissuable(d.old.Certificate, d.ca.Certificate) != "" || whyNotReissuable(nil, d.ca.Certificate) == "" ||
		whyNotReissuable(stranger.Certificate, d.ca.Certificate) == "" {
		t.Error("want the authority's own user accepted, and a token's and another authority's refused")
	}
}
