package sim

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowNodeFailsNoVerb(t *testing.T) {
	// Each of these outlasts the limit that a server gets.
	slow := Latency{
		Greeting: 2 * time.Second, PodStart: 40 * time.Second, KubeletStart: 20 * time.Second,
		Scripts: map[string]time.Duration{"render-manifests": 8 * time.Minute},
	}
	for _, s := range scenarios() {
		verb, _, _ := strings.Cut(s.Name, "/")
		if s.Topology != (Topology{ControlPlanes: 3}) || !slices.Contains([]string{"node", "certs", "upgrade"}, verb) {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			command := s.Command(t.TempDir())
			command.Timeout = 2 * time.Hour
			synctest.Test(t, func(t *testing.T) {
				c := New(s.Topology, 1, nil)
				defer c.Close()
				if s.Prepare != nil {
					s.Prepare(c)
				}
				c.SetLatency(slow)
				err := c.Start("admin", command).Wait()
				if err == nil {
					c.Do(func() { err = s.Achieved(c) })
				}
				if err != nil {
					t.Error(err)
				}
			})
		})
	}
}
