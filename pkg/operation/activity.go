package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// LockStatus describes who holds the lock, for a command that only reports it.
type LockStatus struct {
	Holder  string `json:"holder"`
	Command string `json:"command"`
	// SilentSeconds is the time since the holder renewed it.
	SilentSeconds int `json:"silentSeconds"`
	// Abandoned means that it has expired, or that its holder ran on this workstation and has ended.
	Abandoned bool `json:"abandoned"`
}

// ReadLock returns the lock's status, or nil if nobody has it. It only reads.
func ReadLock(ctx context.Context, client kubernetes.Interface, config *rest.Config) (*LockStatus, error) {
	lease, err := kube.Get(ctx, client.CoordinationV1().Leases(metav1.NamespaceSystem), lockName)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	now, err := retry.Value(ctx, func(ctx context.Context) (time.Time, error) {
		return serverTime(ctx, client, config)
	})
	if err != nil {
		return nil, err
	}
	written, duration := lastRenewal(lease)
	found, silent := holderOf(lease), max(now.Sub(written), 0)
	return &LockStatus{
		Holder: found.identity, Command: found.command, SilentSeconds: int(silent.Seconds()),
		Abandoned: silent >= duration || thisProcess().outlived(found),
	}, nil
}

// serverTime reads the API server's clock from a response's header, which unlike a dry run takes no right to create.
func serverTime(ctx context.Context, client kubernetes.Interface, config *rest.Config) (time.Time, error) {
	web, err := rest.HTTPClientFor(config)
	if err != nil {
		return time.Time{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		client.Discovery().RESTClient().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := web.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return time.Time{}, fmt.Errorf("reading the API server's clock: %w", err)
	}
	return now, nil
}

// ReadJournal reads the journal outside a session.
func ReadJournal(ctx context.Context, client kubernetes.Interface) (*Journal, error) {
	return openJournal(ctx, client.CoreV1().ConfigMaps(metav1.NamespaceSystem))
}

// Work is one entry of the journal.
type Work struct {
	Verb string `json:"verb"`
	Node string `json:"node,omitempty"`
	// Command finishes it.
	Command string `json:"command"`
}

// Work lists all that is unfinished.
func (j *Journal) Work() []Work {
	var list []Work
	for _, key := range slices.Sorted(maps.Keys(j.opened)) {
		verb, node, _ := strings.Cut(key, ".")
		entry := journalEntry[json.RawMessage]{Command: "kubectl cpjoin " + verb}
		_ = json.Unmarshal([]byte(j.opened[key]), &entry) // a damaged entry is still unfinished work
		list = append(list, Work{Verb: verb, Node: node, Command: entry.Command})
	}
	return list
}

// CommandName is the verb as the user knows it. A change of the configuration is recorded as an upgrade.
func (w Work) CommandName() string {
	if strings.HasPrefix(w.Command, "kubectl cpjoin config ") {
		return "config apply"
	}
	return w.Verb
}
