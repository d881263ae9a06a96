package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// The history is a ConfigMap in kube-system. In format 1, "runs" holds a JSON list of PastRun, oldest first.
const (
	HistoryName   = "cpjoin-history"
	historyFormat = "1"
	runsKey       = "runs"
)

// These bounds keep the history below a ConfigMap's limit of 1 MiB.
const (
	mostRuns        = 100
	mostNodesOfRun  = 50
	longestText     = 2000
	mostHistoryText = 900 << 10
)

// RunOutcome is how a run has ended.
type RunOutcome string

// The outcomes. A run is interrupted if it never said how it ended, as when it was killed.
const (
	RunRunning     RunOutcome = "running"
	RunSucceeded   RunOutcome = "succeeded"
	RunFailed      RunOutcome = "failed"
	RunInterrupted RunOutcome = "interrupted"
)

// PastRun is one run that began to change the cluster. It is a stored format, and that of `history -o json`.
type PastRun struct {
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// User is the Kubernetes user. Holder is the run as the lock named it, and tells runs apart.
	User    string `json:"user"`
	Holder  string `json:"holder"`
	Command string `json:"command"`
	// Nodes are those of its plan, and MoreNodes counts the ones that are left out.
	Nodes     []string   `json:"nodes"`
	MoreNodes int        `json:"moreNodes,omitempty"`
	Outcome   RunOutcome `json:"outcome"`
	// Snapshot is a path on that run's workstation.
	Snapshot string `json:"snapshot,omitempty"`
}

// HistoryPermissions lists what recording a run takes, beyond a session's own rights. A run goes on without them.
func HistoryPermissions() []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: HistoryName},
	}
}

// ReadHistory returns the last runs, oldest first. live is the lock's holder, if that run is alive.
func ReadHistory(ctx context.Context, client kubernetes.Interface, live string) ([]PastRun, error) {
	configMap, err := kube.ConfigMapOrEmpty(ctx, client, metav1.NamespaceSystem, HistoryName)
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap kube-system/%s: %w", HistoryName, err)
	}
	runs, err := parseHistory(configMap.Data)
	markInterrupted(runs, live)
	return runs, err
}

func parseHistory(data map[string]string) ([]PastRun, error) {
	runs := []PastRun{}
	if len(data) == 0 {
		return runs, nil
	}
	if data[formatKey] != historyFormat {
		return nil, fmt.Errorf("ConfigMap kube-system/%s has format %q, which only a newer cpjoin can read",
			HistoryName, data[formatKey])
	}
	if err := json.Unmarshal([]byte(data[runsKey]), &runs); err != nil {
		return nil, fmt.Errorf("ConfigMap kube-system/%s is damaged; correct or delete it: %w", HistoryName, err)
	}
	return runs, nil
}

func markInterrupted(runs []PastRun, live string) {
	for i, run := range runs {
		if run.Outcome == RunRunning && run.Holder != live {
			runs[i].Outcome = RunInterrupted
		}
	}
}

// bounded returns the run with its texts and its list of nodes cut to size.
func (r PastRun) bounded() PastRun {
	for _, text := range []*string{&r.User, &r.Command, &r.Snapshot} {
		if len(*text) > longestText {
			*text = strings.ToValidUTF8((*text)[:longestText], "") + "..."
		}
	}
	shown := min(len(r.Nodes), mostNodesOfRun)
	r.Nodes, r.MoreNodes = append([]string{}, r.Nodes[:shown]...), len(r.Nodes)-shown
	return r
}

// withRun returns the history's data with a run added or brought up to date, less the oldest runs that do not fit.
func withRun(data map[string]string, run PastRun) (map[string]string, error) {
	runs, err := parseHistory(data)
	if err != nil {
		return nil, err
	}
	if index := slices.IndexFunc(runs, func(other PastRun) bool { return other.Holder == run.Holder }); index >= 0 {
		runs[index] = run.bounded()
	} else {
		markInterrupted(runs, run.Holder)
		runs = append(runs, run.bounded())
	}
	for runs = runs[max(0, len(runs)-mostRuns):]; ; runs = runs[1:] {
		text, err := json.Marshal(runs)
		if err != nil || len(text) <= mostHistoryText {
			return map[string]string{formatKey: historyFormat, runsKey: string(text)}, err
		}
	}
}

func writeHistory(ctx context.Context, client kubernetes.Interface, run PastRun) error {
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	return retry.Call(ctx, func(ctx context.Context) error {
		configMap, err := configMaps.Get(ctx, HistoryName, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: HistoryName}}
		} else if err != nil {
			return err
		}
		if configMap.Data, err = withRun(configMap.Data, run); err != nil {
			return err
		}
		if missing {
			_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{})
		} else {
			_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		}
		// An earlier try may have arrived late.
		if apierrors.IsAlreadyExists(err) {
			return apierrors.NewConflict(corev1.Resource("configmaps"), HistoryName, err)
		}
		return err
	})
}
