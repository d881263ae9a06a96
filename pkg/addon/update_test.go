package addon

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	deploymentID = "kube-system/deployment/coredns"
	configMapID  = "kube-system/configmap/coredns"
	cacheBlock   = "cache 30 {\n           disable success cluster.local\n" +
		"           disable denial cluster.local\n        }"
)

// printed has the shape of kubeadm's output, down to the missing line break.
const printed = `[patches] Reading patches from path "/p"
---apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  template:
    spec:
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      containers:
      - name: coredns
        image: registry.k8s.io/coredns/coredns:v1.12.0
        args: [-conf, /etc/coredns/Corefile]
        resources: {limits: {memory: 170Mi}}
        ports: [{containerPort: 53, name: dns, protocol: UDP}]
        livenessProbe: {httpGet: {port: 8080}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  config.conf: "clusterCIDR: 10.0.0.0/16\nmode: ''\n"
  Corefile: |
    .:53 {
        forward . /etc/resolv.conf {
           max_concurrent 1000
        }
        ` + cacheBlock + `
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules: [{resources: [pods], verbs: [list]}]
`

// release34 is what changes in the next release.
var release34 = []string{
	"v1.12.0", "v1.12.1", "{port: 8080}", "{port: liveness-probe}",
	"protocol: UDP}", "protocol: UDP}, {containerPort: 8080, name: liveness-probe, protocol: TCP}",
	"verbs: [list]}", "verbs: [list]}, {resources: [new], verbs: [get]}",
}

// objects makes each replacement in turn.
func objects(t *testing.T, replacements ...string) Objects {
	t.Helper()
	text := printed
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("there is no %q to replace", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	parsed, err := ParseDefaults(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func expectMerge(t *testing.T, update Update, live, want Objects) Outcome {
	t.Helper()
	outcome, err := update.Apply(live)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range want {
		if diff := cmp.Diff(object.YAML(), outcome.Objects().Find(object.ID()).YAML()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", object.ID(), diff)
		}
	}
	if again, err := update.Apply(outcome.Objects()); err != nil || slices.ContainsFunc(again.Changes, Change.Writes) {
		t.Errorf("a second merge writes again, or fails: %v", err)
	}
	return outcome
}

func upgrade(t *testing.T) Update {
	return Update{Old: objects(t), New: objects(t, release34...), Wanted: objects(t, release34...), NewRelease: true}
}

func TestEditsSurviveARelease(t *testing.T) {
	for kept, edit := range map[string][]string{
		"":              nil,
		"spec.replicas": {"replicas: 2", "replicas: 5"},
		"spec.template.spec.containers[coredns].resources.limits.memory": {"170Mi", "300Mi"},
		"spec.template.spec.containers[coredns].resources.limits":        {"{limits: {memory: 170Mi}}", "{}"},
		"spec.template.spec.containers[coredns].args":                    {"[-conf,", "[-quiet, -conf,"},
		"spec.template.spec.containers[coredns].image":                   {"registry.k8s.io/coredns", "mirror:5000"},
		"spec.template.spec.containers": {
			"containers:\n", "containers:\n      - {name: side, image: car}\n",
		},
		"spec.template.spec.tolerations": {"CriticalAddonsOnly", "mine"},
		"metadata.labels.team": {
			"{name: coredns,", "{labels: {team: net}, name: coredns,",
		},
		"data.Corefile": {
			"/etc/resolv.conf", "192.0.2.53", cacheBlock, "cache 30",
		},
		"data.hosts":       {"data:\n", "data:\n  hosts: mine\n"},
		"data.config.conf": {"mode: ''", "mode: ipvs # fast"},
		"rules": {
			"rules: [", "rules: [{resources: [nodes], verbs: [get]}, ",
		},
	} {
		t.Run(kept, func(t *testing.T) {
			want := objects(t, slices.Concat(release34, edit)...)
			var got []string
			for _, change := range expectMerge(t, upgrade(t), objects(t, edit...), want).Changes {
				got = append(got, change.Kept...)
			}
			if strings.Join(got, " ") != kept {
				t.Errorf("it reports %q as kept", got)
			}
		})
	}
}

func TestAnOlderStockCorefileMovesOn(t *testing.T) {
	live := objects(t, cacheBlock, "cache 30")
	expectMerge(t, upgrade(t), live, objects(t, release34...))
	expectMerge(t, Update{Old: objects(t), New: objects(t), Wanted: objects(t)}, live, live)
}

func TestAPinnedImageStays(t *testing.T) {
	for _, version := range []string{":v1.11.4", ":v1.12.0-fips", ":v1.12.0@sha256:ab", "@sha256:ab"} {
		want := objects(t, slices.Concat(release34, []string{":v1.12.1", version})...)
		if !expectMerge(t, upgrade(t), objects(t, ":v1.12.0", version), want).Pinned {
			t.Errorf("%s is not reported as pinned", version)
		}
	}
}

func TestWithoutTheOldKubeadm(t *testing.T) {
	next := objects(t, release34[:6]...)
	update := Update{
		Old: Earlier(next, 33), New: next, Wanted: next, NewRelease: true, StockTags: StockTags(DNS, "v1.33.1"),
	}
	expectMerge(t, update, objects(t, "170Mi", "1Gi"),
		objects(t, slices.Concat(release34[:6], []string{"170Mi", "1Gi"})...))
}

func TestWhatTheUserAsksForWins(t *testing.T) {
	asked := []string{"170Mi", "400Mi", "v1.12.0", "v1.12.1", "10.0.0.0/16", "10.0.0.0/15"}
	live := objects(t, "170Mi", "300Mi", "v1.12.0", "v1.11.4", "mode: ''", "mode: ipvs", "replicas: 2", "replicas: 3")
	want := objects(t, slices.Concat(asked, []string{"mode: ''", "mode: ipvs", "replicas: 2", "replicas: 3"})...)
	expectMerge(t, Update{Old: objects(t), New: objects(t), Wanted: objects(t, asked...)}, live, want)
}

func TestAStockImageFollowsTheStoredConfiguration(t *testing.T) {
	stored := objects(t, "registry.k8s.io/coredns/coredns:v1.12.0", "mirror/coredns:v1.12.1")
	expectMerge(t, Update{Old: stored, New: stored, Wanted: stored, StockTags: StockTags(DNS, "v1.33.4")},
		objects(t), stored)
}

func TestAProbeNeverNamesAMissingPort(t *testing.T) {
	for _, edit := range [][]string{
		{"protocol: UDP}", "protocol: UDP}, {containerPort: 8080, name: health, protocol: TCP}"},
		{"      containers:", "      hostNetwork: true\n      containers:"},
	} {
		expectMerge(t, upgrade(t), objects(t, edit...),
			objects(t, slices.Concat(edit, release34[:2], release34[6:])...))
	}
}

func TestOthersObjectsAreLeftAlone(t *testing.T) {
	for _, mark := range []string{
		"labels: {app.kubernetes.io/managed-by: Helm}", "labels: {addonmanager.kubernetes.io/mode: Reconcile}",
	} {
		if outcome, err := upgrade(t).Apply(objects(t, "{name: coredns,", "{"+mark+", name: coredns,")); err != nil ||
			outcome.Changes != nil {
			t.Errorf("with %s: %v, %v", mark, outcome.Changes, err)
		}
	}
	if outcome, err := upgrade(t).Apply(objects(t)[:2]); err != nil || len(outcome.Changes) != 2 {
		t.Errorf("a deleted role comes back: %v, %v", outcome.Changes, err)
	}
}

func TestALostCorefileIsPutBack(t *testing.T) {
	update := upgrade(t)
	update.LostCorefile, update.RestartedAt = objects(t, "/etc/resolv.conf", "192.0.2.53").Find(configMapID).text(
		"data", corefileKey), "now"
	got := expectMerge(t, update, objects(t),
		Objects{objects(t, "/etc/resolv.conf", "192.0.2.53").Find(configMapID)}).Objects()
	if got.Find(deploymentID).text("spec", "template", "metadata", "annotations", restartedAt) != "now" {
		t.Error("CoreDNS is not restarted")
	}
}

func TestARemovedOptionIsMigrated(t *testing.T) {
	const corefile = ".:53 {\n    kubernetes cluster.local {\n        %sttl 30\n    }\n}\n"
	got, err := upgrade(t).corefile(fmt.Sprintf(corefile, "resyncperiod 5s\n"), "", "coredns:1.6.7", "coredns:v1.12.1")
	if err != nil || got != fmt.Sprintf(corefile, "") {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestOnlyKubeadmsOwnDataIsSigned(t *testing.T) {
	update := Update{Old: objects(t), New: objects(t), Wanted: objects(t, "/16", "/15")}
	for mode, signed := range map[string]bool{"mode: ''": true, "mode: ipvs": false} {
		sign := "{annotations: {" + hashAnnotation + ": '" + checksum(objects(t).Find(configMapID)) + "'}, name"
		outcome, err := update.Apply(objects(t, "mode: ''", mode, "ConfigMap\nmetadata: {name",
			"ConfigMap\nmetadata: "+sign))
		got := outcome.Objects().Find(configMapID)
		if err != nil || (got.text("metadata", "annotations", hashAnnotation) == checksum(got)) != signed {
			t.Errorf("with %s: %v\n%s", mode, err, got.YAML())
		}
	}
}
