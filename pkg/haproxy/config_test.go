package haproxy

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	n1 = Server{Name: "n1", Endpoint: netip.MustParseAddrPort("10.0.0.1:6443"), Aliases: []string{"first.example"}}
	n2 = Server{Name: "n2", Endpoint: netip.MustParseAddrPort("10.0.0.2:7443")}
)

func TestWith(t *testing.T) {
	const (
		start = "peers all\n  server n1 10.0.0.1:6443\nbackend api\n"
		end   = "backend web\n  server n1 10.0.0.1:80\n"
		added = "  server n2 10.0.0.2:7443 check " + mark + "\n"
	)
	for servers, want := range map[string]struct{ more, problem string }{
		"  server a 10.0.0.1:6443 check # first\n":       {more: added},
		"  server a ipv4@10.0.0.1:6443 check disabled\n": {more: added},
		"  server a n1.example.com:6443 check\n":         {more: added},
		"  server a first.example:6443 check\n":          {more: added},
		"\tserver n2 10.0.0.1:6443\r\n": {
			more: "\tserver n2-new 10.0.0.2:7443 " + mark + "\r\n",
		},
		"  server a 10.0.0.1:6443\n  server b 10.0.0.2:7443\n":     {},
		"  server own 127.0.0.1:6443\n":                            {},
		"  server a 10.0.0.12:8080\n":                              {},
		"  server a 10.0.0.1:6443 id 1\n":                          {problem: `line 4 has "id"`},
		"  server a 10.0.0.1:6443 ssl verifyhost n1\n":             {problem: `line 4 has "n1"`},
		"  server a 10.0.0.12:6443\n":                              {problem: "line 4 leads to 10.0.0.12"},
		"  server a \"${FIRST}:6443\"\n":                           {problem: "line 4 leads to ${FIRST}"},
		"  server-template api 3 first.example:6443 resolvers x\n": {problem: "line 4 is a server-template"},
	} {
		edit, before := With([]Server{n1}, []Server{n2}), start+servers+end
		got, err := edit(before)
		if want.problem != "" {
			if err == nil || !strings.Contains(err.Error(), want.problem) {
				t.Errorf("%q: got %v, want %q", servers, err, want.problem)
			}
			continue
		}
		if err != nil || got != start+servers+want.more+end {
			t.Errorf("%q: %v:\n%s", servers, err, got)
		}
		if again, err := edit(got); err != nil || again != got {
			t.Errorf("%q: a second edit gives %v:\n%s", servers, err, again)
		}
		if undone, err := WithoutAdded(n2)(got); err != nil || undone != before {
			t.Errorf("%q: the undo gives %v:\n%s", servers, err, undone)
		}
	}
}

func TestWithout(t *testing.T) {
	const first = "listen api\n  server a 10.0.0.1:6443\n"
	if got, err := Without(n2)(first + "  server b 10.0.0.2:7443\n"); err != nil || got != first {
		t.Errorf("%v:\n%s", err, got)
	}
	if _, err := Without(n1)(first); err == nil {
		t.Error("the last server was dropped")
	}
}

func TestChangesAreOfTheFilesThatHAProxyReads(t *testing.T) {
	manifest, err := staticpod.ParsePod(
		[]byte(`{kind: Pod, metadata: {name: lb}, spec: {volumes: [{name: c, hostPath: {path: /etc/lb}}],
  containers: [{image: "haproxy:3", volumeMounts: [{name: c, mountPath: /usr/local/etc/haproxy}]}]}}`))
	if err != nil || !runsHAProxy(manifest) {
		t.Fatalf("not taken for haproxy: %v", err)
	}
	var files []host.File
	for _, path := range []string{"/etc/lb/haproxy.cfg", "/etc/lb/haproxy.cfg.old", "/etc/other.cfg"} {
		files = append(files, host.NewFile(path, []byte("backend api\n  server n1 10.0.0.1:6443 check\n"), 0o644))
	}
	got, err := New(nil, nil, manifest, files).Changes(With([]Server{n1}, []Server{n2}))
	if difference := cmp.Diff([]Change{{"/etc/lb/haproxy.cfg", "server n2 10.0.0.2:7443 check", true}},
		got); err != nil || difference != "" {
		t.Error(err, difference)
	}
}
