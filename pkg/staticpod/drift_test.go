package staticpod

import (
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func scheduler(flags string) *corev1.Pod {
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{Kind: "Pod"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: kubeadm.Scheduler, Command: append([]string{kubeadm.Scheduler}, strings.Fields(flags)...),
	}}}}
}

func TestDrift(t *testing.T) {
	configured := kubeadm.Component{ExtraArgs: kubeadm.Args{{Name: "v", Value: "2"}}}
	for _, test := range []struct {
		name, live, next string
		want             string
	}{
		{"what a release changes", "--a=1 --v=2", "--b=1 --v=2", ""},
		{"an added flag", "--a=1 --v=2 --x=1", "--a=1 --v=2", "--x=1"},
		{"a removed flag", "--v=2", "--a=1 --v=2", "without --a"},
		{"an edit that the new configuration holds", "--a=1 --v=2 --x=1", "--a=1 --v=2 --x=1", ""},
		{"a configured flag that is not yet applied", "--a=1", "--a=1 --v=2", ""},
		{"a configured flag with another value", "--a=1 --v=5", "--a=1 --v=2", "--v=5"},
	} {
		drift := Drift{
			Component: kubeadm.Scheduler, Rendered: scheduler("--a=1 --v=2"), Live: scheduler(test.live),
			Configured: configured,
		}
		edits, err := drift.ErasedBy(scheduler(test.next))
		if got := strings.Join(edits.Describe(), "; "); err != nil || got != test.want {
			t.Errorf("%s: got %q (%v), want %q", test.name, got, err, test.want)
		}
	}
}

func TestKeptFlagsFitAnotherRelease(t *testing.T) {
	edits, err := Diff(kubeadm.Scheduler, scheduler("--a=1 --b=1"), scheduler("--a=2 --x=1"))
	if err != nil {
		t.Fatal(err)
	}
	next := scheduler("--new=1 --b=1 --a=1")
	patches, err := Patches{}.Keep(edits)
	if err == nil {
		patches, err = patches.FitKeptFlags(Manifests{kubeadm.Scheduler: next})
	}
	if err != nil {
		t.Fatal(err)
	}
	text, _ := yaml.Marshal(next)
	document, _ := yaml.YAMLToJSON(text)
	operations, _ := yaml.YAMLToJSON(patches[kubeadm.Scheduler+keptFlagsSuffix])
	patch, err := jsonpatch.DecodePatch(operations)
	if err == nil {
		document, err = patch.Apply(document)
	}
	if err == nil {
		err = yaml.Unmarshal(document, next)
	}
	if got := next.Spec.Containers[0].Command[1:]; err != nil ||
		!slices.Equal(got, []string{"--new=1", "--a=2", "--x=1"}) {
		t.Errorf("the options are %v (%v)", got, err)
	}
}

func TestKubeletEditsErasedBy(t *testing.T) {
	const origin = "maxPods: 110\nsyncFrequency: 0s\n"
	for _, test := range []struct{ live, next, want string }{
		{"maxPods: 110\nlogging: {flushFrequency: 0s}\n", "maxPods: 110\nnewField: true\n", ""},
		{"maxPods: 110\nresolvConf: /r\n", "maxPods: 110\nresolvConf: /r\n", ""},
		{"maxPods: 77\n", origin, "maxPods: 77\n"},
		{"maxPods: 110\nresolvConf: ''\n", origin, "resolvConf: \"\"\n"},
		{"{}", origin, "maxPods: null\n"},
	} {
		if got, err := KubeletEditsErasedBy([]byte(origin), []byte(test.live), []byte(test.next)); err != nil ||
			string(got) != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestAFieldThatAFlagOverridesIsNoEdit(t *testing.T) {
	const origin, field = "maxPods: 110\n", "containerRuntimeEndpoint"
	for live, want := range map[string]string{origin: "", "maxPods: 77\n": "maxPods: 77\n"} {
		got, err := KubeletEditsErasedBy([]byte(origin), []byte(live+field+": unix:///run/c.sock"), []byte(origin), field)
		if err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", live, got, err)
		}
	}
}
