package etcd

import "testing"

func TestPeerURLOutranksName(t *testing.T) {
	status := Status{Members: []Member{
		{ID: 1, Name: "n2", PeerURLs: []string{"https://a"}}, {ID: 2, Name: "renamed", PeerURLs: []string{"https://b"}},
		{ID: 0xbeef, PeerURLs: []string{"https://c"}},
	}}
	for _, c := range []struct {
		name, url string
		want      uint64
	}{{"n2", "https://b", 2}, {"n2", "", 1}, {"beef", "", 0xbeef}} {
		if got, found := status.Find(c.name, []string{c.url}); !found || got.ID != c.want {
			t.Errorf("%s at %q: got %v, want member %x", c.name, c.url, got, c.want)
		}
	}
	if got, found := status.Find("n9", []string{""}); found {
		t.Errorf("an unknown name found %v", got)
	}
}
