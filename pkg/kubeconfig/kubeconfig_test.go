package kubeconfig

import (
	"strings"
	"testing"
)

const twoClusters = `{current-context: b, contexts: [{name: b, context: {cluster: b, user: b}}],
clusters: [{name: a, cluster: {server: "https://a"}}, {name: b, cluster: {server: "https://b"}}],
users: [{name: a, user: {token: a}}, {name: b, user: {token: b}}]}`

func TestReadFollowsTheCurrentContext(t *testing.T) {
	for text, want := range map[string]string{
		twoClusters: "https://b b",
		strings.Replace(twoClusters, "user: b}", "user: gone}", 1):                  "https://b ",
		strings.Replace(twoClusters, "current-context: b", "current-context: x", 1): " ",
		`{clusters: [{name: "", cluster: {server: "https://only"}}]}`:               "https://only ",
	} {
		got, err := Read([]byte(text))
		if err != nil || got.Cluster.Server+" "+got.User.Token != want ||
			got.HasCluster != (got.Cluster.Server != "") || got.HasUser != (got.User.Token != "") {
			t.Errorf("%s\ngot %+v, %v", text, got, err)
		}
	}
}

func TestWithServerMovesOnlyTheCurrentCluster(t *testing.T) {
	moved, err := WithServer([]byte(twoClusters), "https://new")
	if all := Clusters(moved); err != nil || all[0].Server != "https://a" || all[1].Server != "https://new" {
		t.Errorf("got %s, %v", moved, err)
	}
	if same, err := WithServer([]byte(twoClusters), "https://b"); string(same) != twoClusters || err != nil {
		t.Errorf("got %s, %v", same, err)
	}
}

func TestAnErrorQuotesNothing(t *testing.T) {
	if _, err := Read([]byte("users: s3cret")); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}

func TestACallersEditDoesNotReachTheNextReader(t *testing.T) {
	const text = `{clusters: [{name: a, cluster: {server: "https://kept"}}]}`
	for range 3 {
		cluster := Clusters([]byte(text))[0]
		if cluster.Server != "https://kept" {
			t.Fatalf("got %s", cluster.Server)
		}
		cluster.Server = "https://edited"
	}
}
