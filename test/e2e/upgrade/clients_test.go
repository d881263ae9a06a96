//go:build e2e && linux

package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/harness"
)

// sample calls read four times a second until stop, which returns the values, without repeats in a row.
// A read that fails is left out, since a server may be restarting.
func sample[T comparable](t *testing.T, read func(context.Context) (T, error)) (stop func() []T) {
	var (
		values  []T
		reading sync.WaitGroup
	)
	once := func() {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if value, err := read(ctx); err == nil {
			values = append(values, value)
		}
	}
	once()
	sampling, cancel := context.WithCancel(t.Context())
	reading.Go(func() {
		for {
			select {
			case <-sampling.Done():
				once()
				return
			case <-time.After(250 * time.Millisecond):
				once()
			}
		}
	})
	return func() []T {
		cancel()
		reading.Wait()
		return slices.Compact(slices.Clone(values))
	}
}

// write makes numbered ConfigMaps, the first before it returns. The test that it returns stops it,
// and looks for every one whose creation was acknowledged.
func (r rig) write(t *testing.T) (expectAllThere func(*testing.T)) {
	configMaps, next := r.Client().CoreV1().ConfigMaps(metav1.NamespaceDefault), 0
	stop := sample(t, func(ctx context.Context) (int, error) {
		next++
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", next)},
			Data:       map[string]string{"number": strconv.Itoa(next)},
		}, metav1.CreateOptions{})
		return next, err
	})
	return func(t *testing.T) {
		t.Helper()
		acknowledged := stop()
		if len(acknowledged) < 3 || acknowledged[0] != 1 || acknowledged[len(acknowledged)-1] != next {
			t.Errorf("of %d writes, want the first, the last and some between acknowledged, but these were: %v",
				next, acknowledged)
		}
		list, err := configMaps.List(t.Context(), metav1.ListOptions{})
		must(t, err)
		stored := map[string]string{}
		for _, configMap := range list.Items {
			stored[configMap.Name] = configMap.Data["number"]
		}
		t.Logf("%d of %d writes were acknowledged", len(acknowledged), next)
		lost := slices.DeleteFunc(acknowledged, func(number int) bool {
			return stored[fmt.Sprint("write-", number)] == strconv.Itoa(number)
		})
		if len(lost) > 0 {
			t.Errorf("these acknowledged writes are lost: %v", lost)
		}
	}
}

// probe starts the lab's probe. The test that it returns stops it.
func (r rig) probe(t *testing.T) (expectNoFailure func(*testing.T)) {
	stop := r.Probe(t.Context())
	return func(t *testing.T) {
		t.Helper()
		if got := stop(); got.Failed > 0 {
			t.Errorf("%d of %d API requests failed, first: %q",
				got.Failed, got.Total, got.Errors[:min(len(got.Errors), 20)])
		}
	}
}

// deploy runs pods with the label app=NAME that any node may take, and waits for them.
// podFields is more of their spec, in flow style.
func (r rig) deploy(t *testing.T, name string, replicas int, podFields string) {
	t.Helper()
	r.Apply(t, fmt.Sprintf(
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[2]d, selector: {matchLabels: {app: %[1]s}},
		template: {metadata: {labels: {app: %[1]s}}, spec: {automountServiceAccountToken: false, terminationGracePeriodSeconds: 1,
			tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}], containers: [{name: main, image: %[3]q}], %[4]s}}}}`,
		name, replicas, r.PauseImage(), podFields))
	r.Kubectl(t, "rollout", "status", "--timeout=3m", "deployment/"+name)
}

func budget(name, app, limit string) string {
	return fmt.Sprintf(
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {%s, selector: {matchLabels: {app: %s}}}}`, name, limit, app)
}

// availablePods returns the names of an app's pods that count towards a budget.
func (r rig) availablePods(ctx context.Context, app string) ([]string, error) {
	pods, err := r.Client().CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{
		LabelSelector: "app=" + app,
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range pods.Items {
		if available(pod) {
			names = append(names, pod.Name)
		}
	}
	return names, nil
}

// workload runs three pods under a budget of two.
// The test that it returns expects that all were drained, and the budget held.
func (r rig) workload(t *testing.T) (expectDrainedWithinBudget func(*testing.T)) {
	t.Helper()
	r.deploy(t, "web", 3, "")
	r.Apply(t, budget("web", "web", "minAvailable: 2"))
	r.Kubectl(t, "wait", "--timeout=3m", "poddisruptionbudget/web", "--for=jsonpath={.status.disruptionsAllowed}=1")
	first, err := r.availablePods(t.Context(), "web")
	must(t, err)
	stop := sample(t, func(ctx context.Context) (int, error) {
		names, err := r.availablePods(ctx, "web")
		return len(names), err
	})
	return func(t *testing.T) {
		t.Helper()
		if counts := stop(); len(counts) == 0 || slices.Min(counts) < 2 {
			t.Errorf("the number of available pods went %v, and the budget is 2", counts)
		}
		r.Kubectl(t, "rollout", "status", "--timeout=3m", "deployment/web")
		last, err := r.availablePods(t.Context(), "web")
		must(t, err)
		if slices.ContainsFunc(last, func(name string) bool { return slices.Contains(first, name) }) {
			t.Errorf("the pods were %v and are %v, so a node was not drained", first, last)
		}
	}
}

func (r rig) awaitNoPods(t *testing.T, selector string) {
	t.Helper()
	harness.Eventually(t, func() error {
		pods, err := r.Client().CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(),
			metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("pod %s is still there", pods.Items[0].Name)
		}
		return err
	})
}
