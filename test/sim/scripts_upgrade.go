package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["inspect-binaries"] = inspectBinaries
	scripts["stage-binaries"] = stageBinaries
	scripts["keep-prepared"], scripts["use-prepared"] = linkPrepared, linkPrepared
	scripts["install-program"] = installBinary
	scripts["inspect-room"] = inspectCapacity
	scripts["list-images"] = listImages
	scripts["kubeadm-upgrade"] = kubeadmUpgrade
	scripts["try-kubelet"] = tryKubelet
	// Every release here takes every flag, no client uses a deprecated API, and each kubelet reads kubeadm's file.
	for _, silent := range []string{
		"try-component", "try-etcd", "end-trial", "kubeadm-preflight", "read-deprecated-apis", "find-kubelet-config",
		"find-unheld-package",
	} {
		scripts[silent] = func(*process) error { return nil }
	}
}

var programs = []string{"kubeadm", "kubectl", "kubelet"}

// dnsTags holds the CoreDNS that each release's kubeadm installs.
var dnsTags = map[string]string{"v1.33.3": "v1.12.0", "v1.33.4": "v1.12.0", "v1.34.3": "v1.12.1"}

// inspectBinaries is pkg/release/scripts/inspect.sh. No package owns the programs.
func inspectBinaries(p *process) error {
	if p.noexecVar {
		p.printf("elsewhere %s\n", p.args[1])
	}
	for _, program := range programs {
		if p.exists("/usr/bin/" + program) {
			p.printf("path %s /usr/bin/%[1]s\n", program)
		}
	}
	return nil
}

// stageBinaries is pkg/release/scripts/stage.sh, for programs that are uploaded.
func stageBinaries(p *process) error {
	dir, version := p.args[0], p.args[1]
	if strings.TrimSpace(string(p.stdin)) != "" {
		return p.unmodelled("a download")
	}
	// The workstation sends them here, which takes no time. The profile's time is that of a mirror.
	if !p.exists(dir + "/bin") {
		p.spend(p.cluster.latency.Fetch)
	}
	for _, made := range []string{dir, dir + "/bin", dir + "/incoming"} {
		p.mkdir(made, 0o700)
	}
	for _, wanted := range slices.Sorted(slices.Values(p.args[2:])) {
		program, checksum, _ := strings.Cut(wanted, "=")
		staged, incoming := dir+"/bin/"+program, dir+"/incoming/"+program
		whole := func(name string) bool { return fmt.Sprintf("%x", sha256.Sum256(p.read(name))) == checksum }
		if !whole(staged) {
			p.remove(staged)
		}
		if !p.exists(staged) && whole(incoming) {
			p.write(staged, p.read(incoming), 0o755)
		}
		switch said := p.binaryVersion(staged); {
		case said == version:
			p.printf("%s ready\n", program)
		case p.exists(staged):
			p.printf("%s version %s\n", program, said)
			p.remove(staged)
		case p.exists(incoming):
			p.printf("%s corrupt\n", program)
		default:
			p.printf("%s missing\n", program)
		}
		p.remove(incoming)
	}
	return nil
}

// linkPrepared is pkg/upgrade/prepared.sh.
func linkPrepared(p *process) error {
	verb, prepared, work, versions := p.args[0], p.args[1], p.args[2], p.args[3:]
	from, to := prepared, work
	p.mkdir(work, 0o700)
	if verb == "keep" {
		from, to = work, prepared
		p.remove(prepared)
		p.write(prepared+"/format", []byte("1\n"), 0o600)
	}
	for _, version := range versions {
		source := from + "/" + version
		if !p.exists(source) && verb == "keep" {
			return errors.New("cp: cannot stat '" + source + "': No such file or directory")
		}
		if !p.exists(source) || p.exists(to+"/"+version) {
			continue
		}
		for _, name := range append([]string{source}, p.below(source)...) {
			p.put(to+strings.TrimPrefix(name, from), p.files[name])
		}
	}
	return nil
}

func installBinary(p *process) error {
	if !p.exists(p.args[0]) {
		return errors.New("cp: cannot stat '" + p.args[0] + "': No such file or directory")
	}
	p.put(p.args[1], p.files[p.args[0]])
	return nil
}

// inspectCapacity is pkg/cluster/capacity.sh.
func inspectCapacity(p *process) error {
	p.printf("v2\n%s", strings.Repeat("50000000 /dev/sda1 /\n", len(p.args)))
	return nil
}

func (p *process) notFound(program string) error {
	if p.binaryVersion(program) == "" {
		return exitError{127, program + ": not found"}
	}
	return nil
}

// listImages is `kubeadm config images list`.
func listImages(p *process) error {
	version, config := p.binaryVersion(p.args[0]), readSetup(p.stdin).config
	for _, name := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, proxyName} {
		p.printf("%s/%s:%s\n", config.ImageRepository, name, config.KubernetesVersion)
	}
	p.printf("%s/coredns/coredns:%s\n%[1]s/pause:3.10\n", config.ImageRepository, dnsTags[version])
	if config.StackedEtcd() {
		p.printf("%s/etcd:%s\n", config.ImageRepository, etcdTags[version])
	}
	return p.notFound(p.args[0])
}

// tryKubelet is pkg/trial/run.sh. The kubelet takes its flags, and then misses the configuration that it was given.
func tryKubelet(p *process) error {
	if err := p.notFound(p.args[1]); err != nil {
		return err
	}
	p.printf("failed to load kubelet config file, path: /dev/null/cpjoin-trial\n")
	return exitError{3, ""}
}

// kubeadmUpgrade is pkg/upgrade/kubeadm.sh, for a kubeadm whose phases are skipped:
// it only needs its files and the API.
func kubeadmUpgrade(p *process) error {
	config := string(p.read(p.args[0] + "/upgrade.yaml"))
	switch err := p.notFound(p.args[1]); {
	case err != nil:
		return err
	case config == "":
		return errors.New("unable to load config from " + p.args[0] + "/upgrade.yaml")
	case !strings.Contains(config, "- control-plane\n"):
		return p.unmodelled("--strategy=kubeadm")
	}
	p.sleep(time.Second)
	server := serverIn(p.read(kubeadm.AdminKubeconfig))
	if server == "" {
		server = serverIn(p.read(kubeadm.KubeletKubeconfig))
	}
	if !p.within(time.Minute, func() bool { return p.cluster.serves(server) }) {
		return errors.New("unable to fetch the kubeadm-config ConfigMap: connection refused")
	}
	return nil
}

// clearUpgradeDir is pkg/upgrade/clear.sh, which has the same name as the script of pkg/certs.
func clearUpgradeDir(p *process) error {
	const jobName = "kubeadm-upgrade"
	homes, work := strings.Fields(p.args[0]), path.Base(p.args[1])
	locked := work == "upgrade"
	if found := p.jobs[jobName]; locked && (found == nil || !found.process.runs()) {
		delete(p.jobs, jobName)
		p.remove(homes[0] + "/jobs/" + jobName)
		p.rmdir(homes[0] + "/jobs")
	}
	for _, home := range homes {
		if !locked || p.guards["upgrade"] == nil {
			p.remove(home + "/" + work)
		}
		for _, version := range p.args[2:] {
			p.remove(home + "/prepared/" + version)
		}
		if len(p.args) > 2 && slices.Equal(p.below(home+"/prepared"), []string{home + "/prepared/format"}) {
			p.remove(home + "/prepared")
		}
		p.rmdir(home)
	}
	return nil
}
