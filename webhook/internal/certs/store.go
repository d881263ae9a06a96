package certs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// secretKey is the Secret's key that holds the CAs.
// It carries the format's version in its name, so that two formats can share the Secret.
const secretKey = "authorities.v1.json"

type storedAuthority struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// syncSecret returns the CAs that all replicas share, after renewing them if need be.
// Of replicas that renew at once, all but one get a conflict.
func (r *Rotator) syncSecret(ctx context.Context, now time.Time) (authorities, error) {
	secrets := r.client.CoreV1().Secrets(r.namespace)
	secret, err := secrets.Get(ctx, r.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w; `helm upgrade` makes it again", err)
	}
	if err != nil {
		return nil, err
	}
	stored, err := decodeAuthorities(secret.Data[secretKey])
	if err != nil {
		slog.Warn("Replacing the unreadable CA in the Secret", "err", err)
	}
	current, err := stored.renewed(now, r.lifetime)
	if err != nil || bytes.Equal(current.bundle(), stored.bundle()) {
		return current, err
	}

	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[secretKey], err = current.encode()
	if err != nil {
		return nil, err
	}
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	slog.Info("Stored the CAs", "count", len(current), "newestExpires", current[len(current)-1].expiry())
	return current, nil
}

func (a authorities) encode() ([]byte, error) {
	stored := make([]storedAuthority, len(a))
	for i, ca := range a {
		stored[i] = storedAuthority{Certificate: string(ca.certPEM), Key: string(ca.keyPEM)}
	}
	return json.Marshal(stored)
}

func decodeAuthorities(data []byte) (authorities, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var stored []storedAuthority
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	decoded := make(authorities, len(stored))
	for i, entry := range stored {
		ca, err := parseKeyPair([]byte(entry.Certificate), []byte(entry.Key))
		if err != nil {
			return nil, err
		}
		if !ca.Leaf.IsCA || ca.lifetime() < MinLifetime {
			return nil, fmt.Errorf("%q is not a CA that this program made", ca.Leaf.Subject)
		}
		decoded[i] = ca
	}
	return decoded, nil
}
