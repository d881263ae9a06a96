package drain

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"
)

const managedPod = `
metadata: {name: web, namespace: shop, uid: first, labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, controller: true}]}
spec: {nodeName: a}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`

func layered[T any](t *testing.T, layers ...string) *T {
	t.Helper()
	object := new(T)
	for _, layer := range layers {
		if err := yaml.Unmarshal([]byte(layer), object); err != nil {
			t.Fatal(err)
		}
	}
	return object
}

func TestObstacles(t *testing.T) {
	const (
		unmanaged = "metadata: {ownerReferences: []}"
		emptyDir  = "spec: {volumes: [{emptyDir: {}}]}"
		unready   = "status: {conditions: []}"
		strict    = "spec: {maxUnavailable: 0}"
		owned     = "\nmetadata: {ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster}]}"
		custom    = "metadata: {ownerReferences: [{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, " +
			"controller: true}]}"
		allNeeded = "spec: {minAvailable: 1}\nstatus: {expectedPods: 1}"
		lifted    = "warning a: pod shop/web cannot be evicted: " +
			"PodDisruptionBudget shop/b0 allows no eviction until an operator"
		never = "blocking a: pod shop/web cannot be evicted: " +
			"PodDisruptionBudget shop/b0 allows no eviction even when"
	)
	for name, test := range map[string]struct {
		pod, budgets string
		options      Options
		want         string
	}{
		"plain":     {},
		"unmanaged": {pod: unmanaged, want: "blocking a: pod shop/web cannot be evicted: no controller"},
		"forced":    {pod: unmanaged, options: Options{Force: true}},
		"emptyDir": {
			pod:     emptyDir,
			options: Options{Force: true},
			want:    "blocking a: pod shop/web cannot be evicted: the data in an emptyDir",
		},
		"emptyDir allowed": {pod: emptyDir, options: Options{DeleteEmptyDirData: true}},
		"finished":         {pod: unmanaged + "\nstatus: {phase: Succeeded}"},
		"another node":     {pod: unmanaged + "\nspec: {nodeName: c}"},
		"mirror":           {pod: "metadata: {ownerReferences: [], annotations: {kubernetes.io/config.mirror: x}}"},
		"ours":             {pod: "metadata: {ownerReferences: [], labels: {cpjoin.github.io/run: x}}"},
		"DaemonSet":        {pod: emptyDir + "\nmetadata: {ownerReferences: [{kind: DaemonSet}]}", budgets: strict},
		"room in budget":   {budgets: "{spec: {minAvailable: 1}, status: {expectedPods: 2, disruptionsAllowed: 1}}"},
		"none unavailable": {budgets: strict, options: Options{Force: true}, want: never},
		"all needed":       {budgets: "{spec: {minAvailable: 2}, status: {expectedPods: 2}}", want: never},
		"rounded up":       {budgets: "{spec: {minAvailable: 90%}, status: {expectedPods: 3}}", want: never},
		"nothing to count": {
			pod: unmanaged, options: Options{Force: true}, budgets: "spec: {maxUnavailable: 1}", want: never,
		},
		"not now": {
			budgets: "{spec: {maxUnavailable: 10%}, status: {expectedPods: 3, desiredHealthy: 2, currentHealthy: 2}}",
			want:    "warning a: pod shop/web",
		},
		"two budgets": {
			budgets: "status: {disruptionsAllowed: 1}|status: {disruptionsAllowed: 1}",
			want:    "blocking a: pod shop/web cannot be evicted: PodDisruptionBudgets shop/b0 and shop/b1",
		},
		"other namespace":   {budgets: strict + "\nmetadata: {namespace: other}"},
		"no selector":       {budgets: "spec: {maxUnavailable: 0, selector: null}"},
		"owned budget":      {budgets: allNeeded + owned, want: lifted},
		"owned and strict":  {budgets: strict + owned, want: lifted},
		"owned, with room":  {budgets: "status: {disruptionsAllowed: 1}" + owned},
		"custom controller": {pod: custom, budgets: allNeeded, want: lifted},
		"a chart's budget": {
			pod: custom, budgets: allNeeded + "\nmetadata: {annotations: {meta.helm.sh/release-name: x}}", want: never,
		},
		"overlap that ends": {
			budgets: strict + owned + "|status: {disruptionsAllowed: 1}", want: "warning a: pod shop/web",
		},
		"one of two lasts": {budgets: strict + "|" + strict + owned, want: never},
		"pending":          {pod: "status: {phase: Pending}", budgets: strict},
		"unready":          {pod: unready, budgets: strict, want: never},
		"unready may go": {
			pod: unready, budgets: "spec: {maxUnavailable: 0, unhealthyPodEvictionPolicy: AlwaysAllow}",
		},
	} {
		objects := []runtime.Object{layered[corev1.Pod](t, managedPod, test.pod)}
		for i, layer := range strings.FieldsFunc(test.budgets, func(r rune) bool { return r == '|' }) {
			objects = append(objects, layered[policyv1.PodDisruptionBudget](t,
				fmt.Sprintf("{metadata: {name: b%d, namespace: shop}, spec: {selector: {matchLabels: {app: web}}}}", i),
				layer))
		}
		findings, err := Obstacles(t.Context(), fake.NewSimpleClientset(objects...), []string{"a", "b"}, test.options)
		got := ""
		for _, finding := range findings {
			got += fmt.Sprintf("%s %s: %s", finding.Severity, finding.Node, finding.Problem)
		}
		if err != nil || len(findings) != min(len(test.want), 1) || !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
