package operation

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	formatAnnotation      = "cpjoin.github.io/format"
	commandAnnotation     = "cpjoin.github.io/command"
	workstationAnnotation = "cpjoin.github.io/workstation"
	processAnnotation     = "cpjoin.github.io/process"
)

// holder is the run that has the lock.
type holder struct {
	identity, command, workstation string
	process                        int
}

// Process is a run as the lock knows it.
type Process struct {
	// User is such as alice@laptop.
	User string
	// Workstation names the space in which ID means something.
	Workstation string
	ID          int
	// Runs reports whether another process of that workstation is alive.
	Runs func(id int) bool
}

func thisProcess() *Process {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	hostname, _ := os.Hostname()
	return &Process{User: name + "@" + hostname, Workstation: thisWorkstation(), ID: os.Getpid(), Runs: processRuns}
}

func (p *Process) holder(command string) holder {
	return holder{
		identity:    fmt.Sprintf("%s (process %d, since %s)", p.User, p.ID, time.Now().UTC().Format(time.RFC3339)),
		command:     command,
		workstation: p.Workstation,
		process:     p.ID,
	}
}

// thisWorkstation names the space in which a process id means something. Containers may share a host name.
func thisWorkstation() string {
	hostname, _ := os.Hostname()
	home, _ := os.UserHomeDir()
	machine, _ := os.ReadFile("/etc/machine-id")
	processes, _ := os.Readlink("/proc/self/ns/pid")
	digest := sha256.Sum256(fmt.Append(nil, hostname, "\n", home, "\n", machine, "\n", processes))
	return fmt.Sprintf("%x", digest[:8])
}

func holderOf(lease *coordinationv1.Lease) holder {
	found := holder{
		command: lease.Annotations[commandAnnotation], workstation: lease.Annotations[workstationAnnotation],
	}
	found.process, _ = strconv.Atoi(lease.Annotations[processAnnotation])
	if identity := lease.Spec.HolderIdentity; identity != nil {
		found.identity = *identity
	}
	return found
}

func (h holder) sign(lease *coordinationv1.Lease) {
	lease.Annotations = map[string]string{
		formatAnnotation: "1", commandAnnotation: h.command, workstationAnnotation: h.workstation,
		processAnnotation: strconv.Itoa(h.process),
	}
	lease.Spec.HolderIdentity = &h.identity
	lease.Spec.LeaseDurationSeconds = new(int32(lockDuration.Seconds()))
	lease.Spec.RenewTime = new(metav1.NowMicro())
}

// outlived reports whether the holder ran on this process's workstation and has ended.
func (p *Process) outlived(h holder) bool {
	return h.workstation == p.Workstation && h.process > 0 && !p.Runs(h.process)
}

func processRuns(id int) bool {
	process, err := os.FindProcess(id)
	if runtime.GOOS == "windows" {
		// There, finding a process opens it.
		return err == nil || errors.Is(err, os.ErrPermission)
	}
	if err != nil || errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		return false
	}
	// A killed process that nobody has waited for still takes signals.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id))
	return !strings.Contains(string(status), "State:\tZ")
}
