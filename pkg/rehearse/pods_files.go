package rehearse

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// inputFlag goes by the components' habits of naming, so it also knows the flags of later releases.
var inputFlag = regexp.MustCompile(
	`(file|config|kubelet-client-certificate|-client-key|-certificate-authority|^tls-sni-cert-key)$`)

var (
	// notInputs look like inputFlag, but name no file that must be there.
	notInputs = []string{"runtime-config", "log-file", "cloud-config", "leader-migration-config"}
	// repeatable flags add up. Of any other, the last one counts.
	repeatable = []string{"service-account-key-file", "tls-sni-cert-key"}
	// inEveryImage are paths that need no mount.
	inEveryImage = regexp.MustCompile(`^/(dev/|proc/|etc/ssl/certs/ca-certificates\.crt$)`)
)

// podInput is a file that a component reads as it starts.
type podInput struct {
	// namedBy is the flag or the file that names it, and format a key of podFormats.
	namedBy, path, format string
	depth                 int
}

// inputs lists the files that the flags and variables name.
func (c *podComponent) inputs() []podInput {
	var inputs []podInput
	for i, setting := range c.settings {
		overridden := slices.ContainsFunc(c.settings[i+1:], func(later kubeadm.Flag) bool {
			return later.Name == setting.Name
		})
		if !inputFlag.MatchString(setting.Name) || overridden && !slices.Contains(repeatable, setting.Name) ||
			!c.reads(setting.Name) {
			continue
		}
		names := []string{setting.Value}
		if setting.Name == "tls-sni-cert-key" {
			pair, _, _ := strings.Cut(setting.Value, ":")
			names = strings.Split(pair, ",")
		}
		for _, name := range names {
			if name != "" && !strings.Contains(name, "$") {
				inputs = append(inputs, podInput{
					namedBy: settingName(setting), path: name, format: formatOf(setting.Name),
				})
			}
		}
	}
	for _, variable := range c.container().Env {
		if variable.Name == "SSL_CERT_FILE" && variable.Value != "" {
			inputs = append(inputs, podInput{namedBy: variable.Name, path: variable.Value, format: "certificate"})
		}
	}
	return inputs
}

// reads is false for a flag that other settings leave unused.
func (c *podComponent) reads(flag string) bool {
	switch {
	case strings.HasPrefix(flag, "cluster-signing-"):
		controllers := strings.Split(cmp.Or(c.value("controllers"), "*"), ",")
		lists := func(sign string) bool {
			return slices.Contains(controllers, sign+"csrsigning") ||
				slices.Contains(controllers, sign+"certificatesigningrequest-signing-controller")
		}
		return lists("") || slices.Contains(controllers, "*") && !lists("-")
	case flag == "kubeconfig" && c.name == kubeadm.Scheduler:
		return c.value("config") == ""
	}
	return !slices.Contains(notInputs, flag)
}

func (c *podComponent) judgeFiles() {
	for _, input := range c.inputs() {
		c.judgeInput(input)
	}
	log := c.value("audit-log-path")
	if mount := c.mountOf(log); log != "" && log != "-" && mount.readOnly {
		c.block(check.StaticPodFiles, "set readOnly to false for that volume in "+c.settingsHome("extraVolumes"),
			"%s would not start: --audit-log-path names %s, but %s is mounted read-only", c.name, log, mount.point)
	}
}

func (c *podComponent) judgeInput(input podInput) {
	const deepest = 4
	file := c.open(input.path)
	refuse := func(cure, what string) {
		if file.path != c.absolute(input.path) {
			what = "is " + file.path + " on the node, and " + what
		}
		c.block(check.StaticPodFiles, cure, "%s would not start: %s names %s, which %s",
			c.name, input.namedBy, input.path, what)
	}
	wanted := "file"
	if input.format == "socket" {
		wanted = "socket"
	}
	switch {
	case file.kind == "" || file.kind == "device":
	case file.kind == "unmounted":
		if !inEveryImage.MatchString(file.path) && !c.comesWithImage(input) {
			refuse("mount it through "+c.settingsHome("extraVolumes")+", or take the setting out",
				"is not mounted into the pod")
		}
	case file.kind != wanted:
		refuse("put the "+wanted+" there, or correct "+c.settingsHome("extraArgs"), "is "+describeKind(file.kind))
	case podFormats[input.format] != nil && input.depth < deepest:
		named, err := podFormats[input.format](file.data)
		if len(strings.TrimSpace(string(file.data))) == 0 && err != nil {
			err = errors.New("is empty")
		}
		if err == nil &&
			(input.format == "yaml" || input.format == "Policy" || strings.HasSuffix(input.format, "Configuration")) {
			err = schemaProblem(file.data, kubeadm.MinorOf(kubeadm.TagOf(c.container().Image)))
		}
		if err != nil {
			refuse("repair the file, from a backup or from another control-plane node if it is one that they share",
				err.Error())
		}
		if input.format == "kubeconfig" {
			c.judgeKubeconfig(input.path)
		}
		for _, next := range named {
			next.path = besideFile(input.path, next.path)
			if next.format != "socket" || c.Current != nil {
				next.namedBy, next.depth = input.path, input.depth+1
				c.judgeInput(next)
			}
		}
	}
}

// comesWithImage reports a file that no mount provides, and with which the component has started all the same.
func (c *podComponent) comesWithImage(input podInput) bool {
	current := c.current()
	return current != nil && c.facts.ask("processes", c.name, "").has("process") &&
		current.mountOf(input.path).point == "" &&
		slices.ContainsFunc(current.inputs(), func(old podInput) bool { return old.path == input.path })
}

// besideFile resolves a path that a file names.
func besideFile(file, named string) string {
	if path.IsAbs(named) {
		return named
	}
	return path.Join(path.Dir(file), named)
}
