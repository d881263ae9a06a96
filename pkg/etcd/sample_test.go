package etcd_test

import (
	"context"
	"crypto/tls"
	"errors"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

type emptyStore struct{ etcd.Conn }

func (emptyStore) Range(context.Context, string, string, int64) (map[string][]byte, error) {
	return map[string][]byte{}, nil
}

func TestAScanAsksAMemberThatIsDownOnlyOnce(t *testing.T) {
	credentials, err := simetcd.Credentials()
	if err != nil {
		t.Fatal(err)
	}
	client, err := etcd.NewClient(credentials, []string{clientURL(1), clientURL(2)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wasted := 0
	ctx := etcd.WithConnector(t.Context(), func(url string, _ *tls.Config, _ etcd.Dialer) (etcd.Conn, error) {
		if url == clientURL(1) {
			wasted++
			return nil, errors.New("no route")
		}
		return emptyStore{}, nil
	})
	for page := range 3 {
		if _, err := client.Sample(ctx, "/", "", 1); err != nil || wasted != 1 {
			t.Errorf("page %d: %v, after %d calls to the member that is down", page, err, wasted)
		}
	}
}
