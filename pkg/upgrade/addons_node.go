package upgrade

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	//go:embed addons_render.sh
	addOnsRenderScript string
	//go:embed addons_api.sh
	addOnsAPIScript string

	// refusal matches kubectl's words for an answer that a second try would get too.
	refusal = regexp.MustCompile(
		`\((Invalid|BadRequest|Forbidden|Unauthorized)\)| is invalid|denied|must be logged in|no such file`)
)

const addOnsAPITimeout = 2 * time.Minute

// addOnDefaults is what one kubeadm would install.
type addOnDefaults struct {
	byName map[string]addon.Objects
	// bindsKubeletClient means that it relies on cluster.KubeletClientBinding.
	bindsKubeletClient bool
}

// renderAddOns changes nothing on the node.
func (n *node) renderAddOns(
	ctx context.Context, binary string, config kubeadm.ClusterConfiguration, identity kubeadm.NodeIdentity,
	patches staticpod.Patches, names []string,
) (addOnDefaults, error) {
	defaults := addOnDefaults{byName: map[string]addon.Objects{}}
	file, err := kubeadm.InitConfig(config, identity, kubeadm.KubernetesDir+"/render/patches")
	if err != nil {
		return defaults, err
	}
	encode := base64.StdEncoding.EncodeToString
	input := fmt.Appendln(nil, encode([]byte("kubeadm.yaml")), encode(file))
	for name, content := range patches {
		input = fmt.Appendln(input, encode([]byte("patches/"+name)), encode(content))
	}
	output, err := n.Host.Run(ctx, host.Script{
		Name: "render-add-ons", Text: addOnsRenderScript, Stdin: append(input, "end\n"...), Timeout: addOnsAPITimeout,
		Args: append([]string{binary, config.CertificatesDir, cluster.KubeletClientBinding}, names...),
	})
	if err != nil {
		return defaults, err
	}
	for line := range strings.Lines(string(output)) {
		name, encoded, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "binding" {
			defaults.bindsKubeletClient = true
			continue
		}
		text, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil {
			defaults.byName[name], err = addon.ParseDefaults(string(text))
		}
		if err != nil {
			return defaults, fmt.Errorf("rendering %s on %s: %w", name, n.Name, err)
		}
	}
	return defaults, nil
}

// adminAPI reaches the API as kubeadm does, with a node's admin.conf.
// So an operator's role needs no rights on the add-ons.
type adminAPI struct {
	host    *host.Host
	kubectl string
}

func (n *node) adminAPI(v *versionStep) adminAPI {
	return adminAPI{n.Host, n.binary("kubectl", v.version)}
}

func (a adminAPI) call(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	output, err := a.host.Run(ctx, host.Script{
		Name: "add-ons-" + args[0], Text: addOnsAPIScript, Stdin: stdin, Timeout: addOnsAPITimeout,
		Args: append([]string{a.kubectl, kubeadm.AdminKubeconfig}, args...),
	})
	var exit *host.ExitError
	if errors.As(err, &exit) && !refusal.MatchString(exit.Stderr) {
		return nil, err
	}
	// Run has already tried again where that helps.
	return output, retry.Permanent(err)
}

// read returns those of the objects that exist.
func (a adminAPI) read(ctx context.Context, wanted addon.Objects) (addon.Objects, error) {
	args := []string{"get"}
	for _, object := range wanted {
		args = append(args, object.Path())
	}
	output, err := a.call(ctx, nil, args...)
	if err != nil {
		return nil, err
	}
	var live addon.Objects
	for decoder := json.NewDecoder(bytes.NewReader(output)); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return live, nil
		} else if err != nil {
			return nil, err
		}
		var fields map[string]any
		if err := utiljson.Unmarshal(raw, &fields); err != nil {
			return nil, err
		}
		live = append(live, fields)
	}
}

// write fails if the object has changed since it was read. A dry run only asks whether the server would take it.
func (a adminAPI) write(ctx context.Context, change addon.Change, dryRun bool) error {
	object, verb, path, query := change.After, "replace", change.After.Path(), "?fieldManager=kubeadm"
	if change.Before == nil {
		verb, path = "create", object.Collection()
	}
	if dryRun {
		object, query = object.Unversioned(), query+"&dryRun=All"
	}
	body, err := json.Marshal(object)
	if err == nil {
		_, err = a.call(ctx, append(body, '\n'), verb, path+query)
	}
	return err
}
