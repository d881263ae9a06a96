//go:build e2e && matrix && linux

package contract

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixRealEtcd runs the lab's etcd programs on loopback. It needs no cluster.
func TestMatrixRealEtcd(t *testing.T) {
	programs := map[string]string{}
	for _, version := range []string{oldEtcd, newEtcd} {
		var err error
		programs[version], err = lab.EtcdProgram(t.Context(), version, t.Output())
		if err != nil {
			t.Fatal(err)
		}
	}
	for version := range programs {
		for name, test := range etcdContract {
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newEtcdRig(t, version, func(credentials etcd.Credentials) etcdMachines {
					return newRealEtcd(t, programs, credentials)
				}))
			})
		}
	}
}

type realEtcd struct {
	t         *testing.T
	dir       string
	programs  map[string]string
	web       *http.Client
	addresses map[string]string
	processes map[int]etcdProcess
}

type etcdProcess struct {
	kill  context.CancelFunc
	ended chan struct{}
}

func newRealEtcd(t *testing.T, programs map[string]string, credentials etcd.Credentials) *realEtcd {
	e := &realEtcd{
		t: t, dir: t.TempDir(), programs: programs, addresses: map[string]string{}, processes: map[int]etcdProcess{},
		web: &http.Client{
			Timeout:   10 * time.Second,
			Transport: &http.Transport{TLSClientConfig: etcdTLS(credentials), DisableKeepAlives: true},
		},
	}
	e.must(os.WriteFile(e.dir+"/etcd.crt", credentials.Cert, 0o600))
	e.must(os.WriteFile(e.dir+"/etcd.key", credentials.Key, 0o600))
	t.Cleanup(func() {
		for n := range e.processes {
			e.kill(n)
			log, _ := os.ReadFile(e.dataDir(n) + ".log")
			if t.Failed() {
				t.Logf("n%d ends with:\n%s", n, log[max(0, len(log)-1500):])
			}
		}
	})
	return e
}

func (e *realEtcd) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// address reserves a port for the whole test. A socket that is bound and does not listen refuses connections, and lets
// etcd listen there with --socket-reuse-port.
func (e *realEtcd) address(name string) string {
	if e.addresses[name] == "" {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		e.must(err)
		e.t.Cleanup(func() { unix.Close(socket) })
		e.must(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		e.must(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		bound, err := unix.Getsockname(socket)
		e.must(err)
		e.addresses[name] = fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
	}
	return e.addresses[name]
}

func (e *realEtcd) peerURL(n int) string   { return "http://" + e.address(fmt.Sprint("peer", n)) }
func (e *realEtcd) clientURL(n int) string { return "https://" + e.address(fmt.Sprint("client", n)) }
func (e *realEtcd) dataDir(n int) string   { return filepath.Join(e.dir, fmt.Sprint("n", n)) }

// bootstrap also writes a key, without which cpjoin accepts no snapshot.
func (e *realEtcd) bootstrap(members int, version string) {
	cluster := []int{1, 2, 3}[:members]
	for _, n := range cluster {
		e.start(n, version, cluster, false)
	}
	for deadline := time.Now().Add(time.Minute); e.ask(1, "/v3/kv/put", `{"key":"YQ=="}`, new(any)) != nil; time.Sleep(
		100 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatal("etcd takes no write")
		}
	}
}

func (e *realEtcd) start(n int, version string, cluster []int, existing bool) {
	var peers []string
	for _, other := range cluster {
		peers = append(peers, fmt.Sprintf("n%d=%s", other, e.peerURL(other)))
	}
	ctx, kill := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, e.programs[version], fmt.Sprint("--name=n", n), "--data-dir="+e.dataDir(n),
		"--listen-peer-urls="+e.peerURL(n), "--initial-advertise-peer-urls="+e.peerURL(n),
		"--listen-client-urls="+e.clientURL(n), "--advertise-client-urls="+e.clientURL(n), "--socket-reuse-port",
		"--cert-file="+e.dir+"/etcd.crt", "--key-file="+e.dir+"/etcd.key",
		"--initial-cluster="+strings.Join(peers, ","),
		"--initial-cluster-state="+map[bool]string{true: "existing", false: "new"}[existing])
	log, err := os.Create(e.dataDir(n) + ".log")
	e.must(err)
	defer log.Close()
	command.Stderr, command.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	process := etcdProcess{kill, make(chan struct{})}
	e.must(command.Start())
	e.processes[n] = process
	go func() {
		_ = command.Wait() // it is killed, or refuses to run
		close(process.ended)
	}()
}

func (e *realEtcd) kill(n int) {
	e.processes[n].kill()
	<-e.processes[n].ended
}

func (e *realEtcd) wipe(n int) { e.must(os.RemoveAll(e.dataDir(n))) }

func (e *realEtcd) running(n int) bool {
	select {
	case <-e.processes[n].ended:
		return false
	default:
		return true
	}
}

// ask uses etcd's HTTP gateway. Without a body it is a GET.
func (e *realEtcd) ask(n int, path, body string, reply any) error {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request, err := http.NewRequest(method, e.clientURL(n)+path, strings.NewReader(body))
	e.must(err)
	response, err := e.web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

func (e *realEtcd) raiseAlarm(n int, id uint64) {
	e.must(e.ask(n, "/v3/maintenance/alarm",
		fmt.Sprintf(`{"action":"ACTIVATE","alarm":"NOSPACE","memberID":"%d"}`, id), new(any)))
}

func (e *realEtcd) clusterVersion(n int) string {
	var reply struct{ EtcdCluster string }
	_ = e.ask(n, "/version", "", &reply) // a member that is starting has none yet
	return strings.TrimSuffix(reply.EtcdCluster, ".0")
}

func (e *realEtcd) connector() etcd.Connector { return etcd.Connect }
