package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	scratchDir   = "/cpjoin-scratch"
	etcdLogLines = 5
	etcdCure     = "correct etcd.local (kubectl -n kube-system edit configmap kubeadm-config), " +
		"or the patch or hand edit of " +
		kubeadm.ManifestsDir + "/etcd.yaml that causes this"
)

var (
	variableName = regexp.MustCompile(`^(ETCD_\w+|GO[A-Z]+)$`)
	// etcd says this first, and then prints its usage.
	etcdFlagError = regexp.MustCompile(
		`(?m)^(flag provided but not defined|flag needs an argument|invalid (boolean )?value).*`)
)

// Etcd starts the manifest's image with its flags and certificates as a cluster of one, on scratch data
// in memory and in a network of its own, and reports it unless it becomes healthy. A nil manifest gives no finding.
func Etcd(ctx context.Context, on Node, manifest *corev1.Pod) (check.Findings, error) {
	if manifest == nil {
		return nil, nil
	}
	node, original := on.Node.Name, kubeadm.ComponentContainer(manifest, kubeadm.Etcd)
	program, flags := commandOf(original, kubeadm.Etcd)
	_, fromFile := flags.Get("config-file")
	if program == "" || fromFile ||
		slices.ContainsFunc(original.Env, func(v corev1.EnvVar) bool { return v.Name == "ETCD_CONFIG_FILE" }) {
		return check.EtcdTrial.Warn(node,
			"etcd is started through another program or from a configuration file, so "+original.Image+" was not tried",
			"try that image with these settings yourself: "+
				"the last member's move to a new etcd minor cannot be rolled back"), nil
	}
	environment, args := scratchSettings(original.Env, flags)
	mentioned := mentionedFiles(manifest, slices.Concat(environment, args))
	files, err := on.Host.List(ctx, 0, slices.Collect(maps.Values(mentioned))...)
	if err != nil {
		return nil, err
	}
	container := idleContainer(kubeadm.Etcd, kubeadm.Etcd, original.Image, program)
	volumes := mountScratchAndFiles(&container, mentioned, files)

	var findings check.Findings
	err = on.withContainers(ctx, []corev1.Container{container}, volumes, func(outcomes map[string]host.Outcome) error {
		outcome := outcomes[container.Name]
		findings = on.unpulled([]corev1.Container{container}, outcomes)
		if outcome.Failure != "" {
			findings = check.EtcdTrial.Block(node, original.Image+" does not start: "+shorten(outcome.Failure),
				"see that the image holds etcd for this node's architecture")
		}
		if outcome.ID == "" {
			return nil
		}
		log, healthy, err := on.run(ctx, "etcd", outcome.ID, environment, args)
		if err == nil && !healthy {
			findings = check.EtcdTrial.Block(node,
				fmt.Sprintf(
					"%s does not become healthy with this node's settings on scratch data; its last log lines:\n    %s",
					original.Image,
					strings.Join(lastLines(hideSecrets(log, slices.Concat(flags, asFlags(environment)))),
						"\n    ")), etcdCure)
		}
		return err
	})
	return findings, err
}

// scratchSettings replaces what ties etcd to its data and its cluster, and keeps the rest.
func scratchSettings(variables []corev1.EnvVar, flags kubeadm.Flags) (environment, args []string) {
	loopback := func(flag, port string) string {
		if urls, _ := flags.Get(flag); strings.HasPrefix(urls, "https:") {
			return "https://127.0.0.1:" + port
		}
		return "http://127.0.0.1:" + port
	}
	client, peer := loopback("listen-client-urls", "2379"), loopback("listen-peer-urls", "2380")
	ours := kubeadm.Flags{
		newFlag("name", "trial"), newFlag("data-dir", scratchDir+"/data"),
		newFlag("listen-client-urls", client), newFlag("advertise-client-urls", client),
		newFlag("listen-peer-urls", peer), newFlag("initial-advertise-peer-urls", peer),
		newFlag("initial-cluster", "trial="+peer), newFlag("initial-cluster-state", "new"),
		newFlag("listen-metrics-urls", "http://127.0.0.1:2381"), // where run.sh asks
		newFlag("heartbeat-interval", "20"), newFlag("election-timeout", "200"), newFlag("log-outputs", "stderr"),
	}
	replaced := []string{
		"wal-dir", "listen-client-http-urls", "enable-log-rotation", "discovery", "discovery-srv", "discovery-token",
		"discovery-endpoints",
	}
	for _, flag := range ours {
		replaced = append(replaced, flag.Name)
	}
	for _, variable := range variables {
		// Other variables mean nothing to etcd, and could mislead the script that starts it.
		if variable.ValueFrom == nil && variableName.MatchString(variable.Name) &&
			!slices.Contains(replaced, flagFor(variable.Name)) {
			environment = append(environment, variable.Name+"="+variable.Value)
		}
	}
	return environment, wordsOf(slices.Concat(ours, withoutFlags(flags, replaced...)))
}

func flagFor(variable string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(variable, "ETCD_"), "_", "-"))
}

func asFlags(environment []string) kubeadm.Flags {
	var flags kubeadm.Flags
	for _, setting := range environment {
		name, value, _ := strings.Cut(setting, "=")
		flags = append(flags, newFlag(flagFor(name), value))
	}
	return flags
}

// mentionedFiles maps the paths in the settings, as the manifest's container sees them, to paths on the node.
func mentionedFiles(manifest *corev1.Pod, settings []string) map[string]string {
	mounts := slices.Clone(kubeadm.ComponentContainer(manifest, kubeadm.Etcd).VolumeMounts)
	// The innermost mount comes last, and so wins.
	slices.SortStableFunc(mounts, func(a, b corev1.VolumeMount) int { return len(a.MountPath) - len(b.MountPath) })
	files := map[string]string{}
	for _, name := range strings.FieldsFunc(strings.Join(settings, ","), func(r rune) bool {
		return r == ',' || r == '='
	}) {
		name = path.Clean(name)
		for _, mount := range mounts {
			rest, inside := strings.CutPrefix(name+"/", strings.TrimSuffix(path.Clean(mount.MountPath), "/")+"/")
			for _, volume := range manifest.Spec.Volumes {
				if inside && volume.Name == mount.Name && volume.HostPath != nil {
					files[name] = path.Join(volume.HostPath.Path, mount.SubPath, rest)
				}
			}
		}
	}
	return files
}

// mountScratchAndFiles mounts single files, read-only, and no directory of the node: so never the real data.
// A file that is missing is left for etcd to complain about.
func mountScratchAndFiles(container *corev1.Container, mentioned map[string]string, onNode host.Files) []corev1.Volume {
	volumes := []corev1.Volume{
		{
			Name: "scratch",
			VolumeSource: corev1.VolumeSource{
				EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
			},
		},
	}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: scratchDir}}
	for _, inside := range slices.Sorted(maps.Keys(mentioned)) {
		if onNode[mentioned[inside]].Kind != host.Regular {
			continue
		}
		name := fmt.Sprintf("file-%d", len(volumes))
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{
			Name: name, MountPath: inside, ReadOnly: true,
		})
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: mentioned[inside], Type: new(corev1.HostPathFile)},
		}})
	}
	return volumes
}

func lastLines(log string) []string {
	if complaint := etcdFlagError.FindString(log); complaint != "" {
		return []string{shorten(complaint)}
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	lines = lines[max(0, len(lines)-etcdLogLines):]
	for i, line := range lines {
		lines[i] = shorten(gist(line))
	}
	return lines
}

// gist returns a structured log line's level, message and error, without its time, stack trace and other fields.
func gist(line string) string {
	var entry struct{ Level, Msg, Error string }
	if json.Unmarshal([]byte(line), &entry) != nil || entry.Msg == "" {
		return line
	}
	return strings.TrimSuffix(entry.Level+": "+entry.Msg+": "+entry.Error, ": ")
}
