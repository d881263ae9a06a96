package trial

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed preflight.sh
var preflightScript string

const (
	systemVerification = "SystemVerification"
	imagePull          = "ImagePull"
)

var (
	verdict = regexp.MustCompile(`\[(ERROR|WARNING) ([^\]]+)\]: (.*)`)
	noise   = regexp.MustCompile(`(?m)^([IWE]\d{4} |To see the stack trace|\s*\[WARNING ).*`)
	// What kubeadm says when the annotation with a node's CRI socket or API endpoint is missing or wrong.
	annotationTrouble = regexp.MustCompile(
		`cri-socket|advertise-address\.endpoint|advertise-client-urls|(?i:API ?endpoint)`)
)

// Preflight reports what the preflight phase of `upgrade node` finds, run by the kubeadm at the given path.
// ignore is the user's ignorePreflightErrors.
func Preflight(ctx context.Context, on Node, binary string, ignore []string) (check.Findings, error) {
	// kubeadm refuses other names beside "all".
	waived := []string{"all"}
	if !listed(ignore, "all") {
		waived = append([]string{systemVerification, imagePull}, ignore...)
	}
	output, err := on.Host.Run(ctx, host.Script{
		Name: "kubeadm-preflight", Text: preflightScript, Timeout: 5 * time.Minute,
		Args: []string{binary, strings.Join(waived, ",")},
	})
	exit, failed := errors.AsType[*host.ExitError](err)
	if err != nil && (!failed || exit.Status != programFailed) {
		return nil, err
	}
	return judgePreflight(on.Node.Name, string(output), failed, ignore), nil
}

func judgePreflight(node, output string, failed bool, ignore []string) check.Findings {
	var findings check.Findings
	for _, match := range verdict.FindAllStringSubmatch(output, -1) {
		name := match[2]
		problem := fmt.Sprintf("the new kubeadm's check %s says: %s", name, shorten(match[3]))
		cure := "correct that on the node, or list " + name +
			" under ignorePreflightErrors in the UpgradeConfiguration given to --config"
		switch {
		case name == imagePull || listed(ignore, name) || listed(ignore, "all"):
		case match[1] == "WARNING" || name == systemVerification:
			findings = append(findings, check.KubeadmPreflight.Warn(node, problem, cure)...)
		default:
			findings = append(findings, check.KubeadmPreflight.Block(node, problem, cure)...)
		}
	}
	if !failed || strings.Contains(output, "[ERROR ") {
		return findings
	}
	reason := cmp.Or(strings.Join(strings.Fields(noise.ReplaceAllString(output, "")), " "), "it did not finish")
	cure := "correct that; `kubeadm upgrade node phase preflight --v=5` on the node says more"
	if annotationTrouble.MatchString(reason) {
		cure = "run `kubectl cpjoin migrate-config`, which repairs the annotations that kubeadm reads"
	}
	return append(findings, check.KubeadmPreflight.Block(node,
		"the new kubeadm cannot upgrade this node: "+shorten(strings.TrimPrefix(reason, "error: ")), cure)...)
}

func listed(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
