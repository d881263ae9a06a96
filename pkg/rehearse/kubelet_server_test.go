package rehearse

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

func TestEveryTryAtARefusingServerReachesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last := time.Now()
		refuse := func(context.Context, string) (net.Conn, error) {
			if gap := time.Since(last); gap > 700*time.Millisecond {
				t.Errorf("the server was not asked for %s", gap)
			}
			last = time.Now()
			return nil, syscall.ECONNREFUSED
		}
		err := askAsKubelet(t.Context(), &rest.Config{Host: "https://192.0.2.1:6443"}, "n1", refuse)
		if !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("got %v, want the refusal", err)
		}
	})
}
