// Package certs makes and rotates the webhook's certificates, with no leader.
//
// The replicas share their CAs through one Secret, and each signs its own serving certificate in memory.
// A rotation fails no call because trust always runs ahead of use: a new CA joins the old one in the
// caBundle, signs only when it has been there a while, and the old one leaves only when it expires.
package certs

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const (
	shortestPause = time.Second
	longestPause  = 10 * time.Second
	syncTimeout   = 10 * time.Second
)

// Rotator is a dynamiccertificates.CertKeyContentProvider.
type Rotator struct {
	client          kubernetes.Interface
	namespace, name string
	lifetime        time.Duration
	issued          chan struct{}

	// published holds the CAs that were last put in the caBundles. Only Run touches it and publishedAt.
	published authorities
	// publishedAt is when this replica first knew each CA, by its PEM, to be in every caBundle.
	publishedAt map[string]time.Time

	mu           sync.Mutex
	leaf, signer keyPair
	listeners    []dynamiccertificates.Listener
}

// NewRotator serves for the Service of this name. The Secret and the webhook configurations share the name.
func NewRotator(client kubernetes.Interface, namespace, name string, caLifetime time.Duration) *Rotator {
	return &Rotator{client: client, namespace: namespace, name: name, lifetime: caLifetime, issued: make(chan struct{})}
}

// Run keeps the Secret, the caBundles and the serving certificate right until ctx ends.
func (r *Rotator) Run(ctx context.Context) {
	for {
		if err := r.sync(ctx, time.Now()); err != nil && ctx.Err() == nil {
			slog.Error("Cannot keep the certificates up to date; will retry", "err", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(r.pause()):
		}
	}
}

// Wait blocks until there is a certificate to serve, or returns false when ctx ends.
func (r *Rotator) Wait(ctx context.Context) bool {
	select {
	case <-r.issued:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *Rotator) pause() time.Duration {
	pause := longestPause
	for _, ca := range r.published {
		pause = min(pause, ca.settleTime()/5)
	}
	if len(r.published) == 0 {
		return shortestPause
	}
	return max(pause, shortestPause)
}

func (r *Rotator) sync(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error { return r.publish(ctx, now) })
	// While the API is away, the CAs that are known to be trusted go on signing.
	return errors.Join(err, r.renewLeaf(now))
}

func (r *Rotator) publish(ctx context.Context, now time.Time) error {
	// Reading the configurations before the Secret means that a newer bundle is never overwritten by an older.
	configurations, err := r.configurations(ctx)
	if err != nil {
		return err
	}
	current, err := r.syncSecret(ctx, now)
	if err != nil {
		return err
	}
	for _, config := range configurations {
		if err := config.publish(ctx, current.bundle()); err != nil {
			return err
		}
	}

	publishedAt := map[string]time.Time{}
	for _, ca := range current {
		since, seen := r.publishedAt[string(ca.certPEM)]
		if !seen {
			since = now
		}
		publishedAt[string(ca.certPEM)] = since
	}
	r.published, r.publishedAt = current, publishedAt
	return nil
}

// chooseSigner returns the oldest CA, unless a newer one has settled or the oldest is about to expire.
func (r *Rotator) chooseSigner(now time.Time) keyPair {
	signer := r.published[0]
	for _, next := range r.published[1:] {
		wait := min(signer.settleTime(), next.settleTime())
		if now.Sub(r.publishedAt[string(next.certPEM)]) >= wait || signer.expiry().Sub(now) <= wait {
			signer = next
		}
	}
	return signer
}

func (r *Rotator) renewLeaf(now time.Time) error {
	if len(r.published) == 0 {
		return nil
	}
	signer := r.chooseSigner(now)
	r.mu.Lock()
	defer r.mu.Unlock()
	first := r.leaf.Leaf == nil
	if !first && slices.Equal(signer.certPEM, r.signer.certPEM) && !r.leaf.due(now) {
		return nil
	}
	leaf, err := newLeaf(now, signer, r.name+"."+r.namespace+".svc")
	if err != nil {
		return err
	}
	r.leaf, r.signer = leaf, signer
	report.CertificateExpiry.Set(float64(r.expiry().Unix()))
	slog.Info("Issued a serving certificate", "ca", signer.Leaf.Subject.CommonName, "expires", r.expiry())
	for _, listener := range r.listeners {
		listener.Enqueue()
	}
	if first {
		close(r.issued)
	}
	return nil
}

// expiry is when the served chain stops being valid. The caller holds mu.
func (r *Rotator) expiry() time.Time {
	return slices.MinFunc([]time.Time{r.leaf.expiry(), r.signer.expiry()}, time.Time.Compare)
}

// Check is a readiness check: it fails while the API server would refuse this replica's certificate.
func (r *Rotator) Check(*http.Request) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leaf.Leaf == nil || time.Now().After(r.expiry()) {
		return errors.New("no valid serving certificate")
	}
	return nil
}

// Name implements dynamiccertificates.CertKeyContentProvider.
func (r *Rotator) Name() string { return "self-made" }

// CurrentCertKeyContent implements dynamiccertificates.CertKeyContentProvider.
func (r *Rotator) CurrentCertKeyContent() (cert, key []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leaf.certPEM, r.leaf.keyPEM
}

// AddListener implements dynamiccertificates.CertKeyContentProvider.
func (r *Rotator) AddListener(listener dynamiccertificates.Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, listener)
}
