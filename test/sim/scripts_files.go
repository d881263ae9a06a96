package sim

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["read-files"] = readFiles
	scripts["write-files"] = writeFiles
	scripts["make-private"] = makePrivate
	scripts["upload"] = upload
	scripts["command"] = runCommand
	scripts["identify-files"] = identifyFiles
	scripts["clear-work-dir"] = clearWorkDir
	scripts["delete-control-plane-files"] = wipe
}

// readFiles is pkg/host/scripts/read.sh.
func readFiles(p *process) error {
	limit, depth := must(strconv.Atoi(p.args[0])), must(strconv.Atoi(p.args[1]))
	for _, top := range p.args[2:] {
		if !p.exists(top) {
			continue
		}
		p.show(top, limit)
		if depth == 0 || !p.files[top].dir {
			continue
		}
		for _, name := range p.below(top) {
			if strings.Count(name[len(top):], "/") <= depth {
				p.show(name, limit)
			}
		}
	}
	return nil
}

func (p *process) show(name string, limit int) {
	found, kind, encode := p.files[name], "regular", base64.StdEncoding.EncodeToString
	content := found.data
	if found.dir {
		kind = "directory"
	}
	if len(content) > limit {
		content = nil
	}
	p.printf("%s %o %d %d %d %s %s\n",
		kind, uint32(found.mode), found.uid, found.gid, len(found.data), encode([]byte(name)), encode(content))
}

// writeFiles is pkg/host/scripts/write.sh.
func writeFiles(p *process) error {
	for input := p.stdin; string(input) != "end\n"; {
		lines := bytes.SplitN(input, []byte("\n"), 3)
		var (
			kind           string
			mode           fs.FileMode
			uid, gid, size int
		)
		_, err := fmt.Sscanf(string(lines[0]), "%s %o %d %d %d", &kind, &mode, &uid, &gid, &size)
		if err != nil || len(lines) < 3 || len(lines[2]) < size {
			return errors.New("the input was cut short")
		}
		name := path.Clean(string(lines[1]))
		if !p.exists(name) {
			p.put(name, &file{dir: kind == "directory", mode: mode, uid: uid, gid: gid})
		}
		if kind != "directory" {
			p.write(name, lines[2][:size:size], mode)
		}
		input = lines[2][size:]
	}
	return nil
}

func makePrivate(p *process) error {
	for _, name := range p.args {
		private := *p.files[name]
		private.mode = 0o600
		p.put(name, &private)
	}
	return nil
}

func upload(p *process) error {
	switch name := p.args[1]; {
	case !p.exists(path.Dir(name)):
		return errors.New("dd: failed to open '" + name + "': No such file or directory")
	case strconv.Itoa(len(p.stdin)) != p.args[0]:
		return exitError{75, name + " was cut short"}
	default:
		p.remove(name)
		p.write(name, p.stdin, 0o600)
		return nil
	}
}

func runCommand(p *process) error {
	switch path.Base(p.args[0]) {
	case "true", "sync":
	case "rm":
		for _, name := range p.args[slices.Index(p.args, "--")+1:] {
			p.remove(name)
		}
	case "readlink": // the simulated disk has no links
		for _, name := range p.args[slices.Index(p.args, "--")+1:] {
			p.printf("%s\x00", path.Clean(name))
		}
	case "kubectl":
		return p.kubectlRaw()
	default:
		return p.unmodelled("the program " + p.args[0])
	}
	return nil
}

// kubectlRaw is `kubectl --server URL get --raw PATH`.
func (p *process) kubectlRaw() error {
	server := slices.Index(p.args, "--server")
	if server < 0 || !slices.Contains(p.args, "--raw") {
		return p.unmodelled(strings.Join(p.args, " "))
	}
	at, reason := p.connect(strings.TrimPrefix(p.args[server+1], "https://"))
	if reason != "" {
		return errors.New("The connection to the server was refused") //nolint:staticcheck // kubectl's words
	}
	if status, body := at.answer(p.args[len(p.args)-1]); status >= 300 {
		return fmt.Errorf("error from server (%d): %s", status, body)
	}
	return nil
}

func identifyFiles(p *process) error {
	for _, name := range p.args {
		if found := p.files[name]; found != nil && !found.dir {
			p.printf("%x %s %s\n", sha256.Sum256(found.data), p.Name, name)
		}
	}
	return nil
}

// clearWorkDir is pkg/certs/clear.sh.
func clearWorkDir(p *process) error {
	if path.IsAbs(p.args[1]) {
		return clearUpgradeDir(p)
	}
	if p.guards[p.args[1]] == nil {
		p.remove(p.args[0] + "/" + p.args[1])
	}
	p.rmdir(p.args[0])
	return nil
}

// wipe is pkg/remove/wipe.sh.
func wipe(p *process) error {
	cut := slices.Index(p.args, "--")
	for _, dir := range p.args[1:cut] {
		p.remove(dir + "/member")
		p.rmdir(dir)
	}
	for _, name := range append(p.args[cut+1:], homeDir+"/certs", homeDir+"/upgrade") {
		p.remove(name)
	}
	for _, name := range append(p.below(homeDir+"/reports"), p.below(kubeadm.KubernetesDir+"/tmp")...) {
		if base := path.Base(name); strings.HasPrefix(base, "join-") || strings.HasPrefix(base, "kubeadm-backup-") {
			p.remove(name)
		}
	}
	delete(p.jobs, "stop-serving")
	p.remove(homeDir + "/jobs/stop-serving")
	p.rmdir(p.args[0]+"/etcd", homeDir+"/reports", homeDir+"/jobs", homeDir)
	return nil
}
