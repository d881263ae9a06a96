package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestARemovalAsksFewKubelets(t *testing.T) {
	const workers = 150
	for name, test := range map[string]struct {
		dependent []int
		behindNAT bool
		mostAsked int
	}{
		"one that is connected": {dependent: []int{78}, mostAsked: 53},
		"a pool behind NAT":     {dependent: []int{76, 77, 78, 79}, behindNAT: true, mostAsked: workers + 2},
	} {
		dir := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			topology := Topology{ControlPlanes: 3}
			c := New(topology, 1, nil)
			defer c.Close()
			c.GrowTo(workers)
			for _, number := range test.dependent {
				n := c.Node(fmt.Sprint("w", number))
				n.Write(kubeadm.KubeletKubeconfig,
					[]byte(strings.Replace(string(n.Read(kubeadm.KubeletKubeconfig)), Endpoint, c.Node("n1").at(apiPort), 1)))
				c.Do(func() { n.behindNAT = test.behindNAT })
				n.RestartKubelet()
			}
			time.Sleep(settleTime)
			err := c.Start("admin", removal(topology).Command(dir)).Wait()
			if err == nil || slices.ContainsFunc(test.dependent, func(number int) bool {
				return !strings.Contains(err.Error(), fmt.Sprintf("the kubelet on w%d uses", number))
			}) {
				t.Errorf("%s: got %v", name, err)
			}
			c.Do(func() {
				if asked := c.countCalls(0, "proxy/metrics"); asked > test.mostAsked {
					t.Errorf("%s: it read the metrics of %d kubelets", name, asked)
				}
			})
		})
	}
}
