package retry

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPastDenial(t *testing.T) {
	byKubelet := errors.New("unable to upgrade connection: Forbidden (user=kube-apiserver-kubelet-client, " +
		"verb=create, resource=nodes, subresource(s)=[proxy])")
	byAPIServer := errors.New(`pods "helper" is forbidden: User "ann" cannot create resource "pods/exec"`)
	for name, c := range map[string]struct {
		failure, want error
		lasts, takes  time.Duration
	}{
		"a remembered denial is waited out": {failure: byKubelet, lasts: 30 * time.Second, takes: 30 * time.Second},
		"a lasting denial is reported": {
			failure: byKubelet, lasts: time.Hour, takes: denialPatience, want: byKubelet,
		},
		"a missing right is reported at once": {failure: byAPIServer, lasts: time.Hour, want: byAPIServer},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				ran, err := PastDenial(t.Context(), func() (bool, error) {
					if time.Since(began) < c.lasts {
						return false, c.failure
					}
					return true, nil
				})
				if !errors.Is(err, c.want) || ran != (c.want == nil) {
					t.Errorf("got %t and %v, want the error %v", ran, err, c.want)
				}
				if took := time.Since(began); took < c.takes || took > c.takes+longestWait {
					t.Errorf("it took %s on the fake clock, want %s", took, c.takes)
				}
			})
		})
	}
}
