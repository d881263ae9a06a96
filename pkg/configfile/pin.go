package configfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// FirstMinor is the first Kubernetes minor whose kubeadm reads v1beta4.
	FirstMinor = 31
	// firstKindMinor is the first whose nodes kind configures with v1beta4. It skips a patch of another version.
	firstKindMinor = 36
)

// Pin is what ties a file to a Kubernetes version that cannot use v1beta4.
type Pin struct {
	Line   int
	Reason string
	// Needs is the first minor that can use the converted file.
	Needs uint
	// Live is set for a running cluster's ConfigMap, which only an upgrade takes to another version.
	Live bool
}

// toMinor matches the rest of a value up to a version, such as `: stable-1.29` or `="${V:-v1.29.3}"`.
const toMinor = `(?:[^#\n,\\]{0,60}?[^\d.#\n,\\])?1\.(\d\d?)\b`

var (
	ownVersion = regexp.MustCompile(`(?i)\bkubernetesVersion"? *:` + toMinor)
	// versionVariable matches the name of the variable that gives kubernetesVersion.
	versionVariable = regexp.MustCompile(
		`kubernetesVersion:[ "'v]*(?:\$\{?|#\{|\{\{-? *|<%= *@?)([\w.]*\.)?(\w+)`)
	otherVersions = regexp.MustCompile(`(?i)(?:kube|kubeadm|kubernetes|k8s)[_-]?(?:version|ver|release)\b` + toMinor +
		`|(?:kubeadm[=-]["']?|stable:/v|kindest/node:v|dl\.k8s\.io/(?:release/)?v)1\.(\d\d?)\b`)
	comments = regexp.MustCompile(`(?m)(^|[ \t])#([^{\n].*|$)`) // Ruby's #{ } is none.
)

// findPin looks for the version that a text is for: its kubernetesVersion, or else the variable that gives that,
// or else a version that it installs.
func findPin(text string, dump bool) *Pin {
	isKind := strings.Contains(text, "kubeadmConfigPatches")
	text = versionLines(text)
	patterns := []*regexp.Regexp{ownVersion}
	if match := versionVariable.FindStringSubmatch(text); match != nil {
		patterns = append(patterns, regexp.MustCompile(`\b`+match[2]+` *[:=]`+toMinor),
			// Terraform gives a variable's value on a later line of its block.
			regexp.MustCompile(`\bvariable "`+match[2]+`"[^}]*?\bdefault *=`+toMinor))
	}
	pin := &Pin{Needs: FirstMinor, Live: dump}
	rule := "v1beta4 needs kubeadm 1.31"
	if isKind {
		pin.Needs, rule = firstKindMinor, "kind applies a v1beta4 patch only to nodes of 1.36 or later"
		pin.Reason = "it names no node image, and " + rule
	}
	for _, pattern := range append(patterns, otherVersions) {
		matches := pattern.FindAllStringSubmatchIndex(text, -1)
		for _, at := range matches {
			// Every pattern ends with the minor.
			digits := text[strings.LastIndexByte(text[:at[1]], '.')+1 : at[1]]
			if minor, _ := strconv.ParseUint(digits, 10, 8); uint(minor) < pin.Needs {
				pin.Line = 1 + strings.Count(text[:at[0]], "\n")
				pin.Reason = fmt.Sprintf("it is for Kubernetes 1.%d, and %s", minor, rule)
				return pin
			}
		}
		if len(matches) > 0 {
			return nil
		}
	}
	if pin.Reason == "" {
		return nil
	}
	return pin
}

// versionLines empties the lines that can hold no version, and takes the comments off the others.
func versionLines(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "1.") && !strings.Contains(line, "kubernetesVersion") &&
			!strings.HasPrefix(line, "variable ") && !strings.HasPrefix(line, "}") {
			line = "\n"
		}
		// In a quoted string, an escaped line break ends a value as a comma does.
		kept.WriteString(strings.ReplaceAll(comments.ReplaceAllString(line, ""), `\n`, " ,"))
	}
	return kept.String()
}
