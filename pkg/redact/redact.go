// Package redact shows configuration without its secrets.
package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
)

const (
	hidden     = "(hidden)"
	secretWord = `(?:password|passwd|secret|token|credentials?|[-_]key|apikey|urlheader)`
)

var (
	secretName  = regexp.MustCompile(`(?i)` + secretWord + `$`)
	secretFlag  = regexp.MustCompile(`(?i)(--[\w-]*` + secretWord + `[= ])([^\s"]+)`)
	pemFile     = regexp.MustCompile(`^/\S+\.(key|pem)$`)
	urlUserInfo = regexp.MustCompile(`://[^/@\s]+@`)
)

// Diff is a unified diff without secrets, and "" if nothing changes.
func Diff(name, before, after string) string {
	return udiff.Unified(name, name, Text(before), Text(after))
}

// Text hides environment variables, the values of flags that look secret, and passwords in URLs.
func Text(text string) string {
	var root yaml.Node
	_ = yaml.Unmarshal([]byte(text), &root) // an environment file is not YAML, and has only flags to hide
	scalars := scalarsOf(&root, false, nil)
	lines := strings.SplitAfter(text, "\n")
	// Backwards, so that a cut never moves a column that is still needed.
	for i, scalar := range slices.Backward(scalars) {
		if !scalar.secret || scalar.Value == "" || scalar.Line > len(lines) {
			continue
		}
		line := []rune(lines[scalar.Line-1])
		lines[scalar.Line-1] = string(line[:min(scalar.Column-1, len(line))]) + hidden + "\n"
		// The value may go on for as long as nothing else begins.
		end := len(lines)
		if i+1 < len(scalars) {
			end = min(end, scalars[i+1].Line-1)
		}
		for next := scalar.Line; next < end; next++ {
			lines[next] = ""
		}
	}
	return withoutUserInfo(secretFlag.ReplaceAllStringFunc(strings.Join(lines, ""), func(flag string) string {
		parts := secretFlag.FindStringSubmatch(flag)
		return parts[1] + unlessHarmless(parts[2])
	}))
}

// FlagValue is what may be shown of a flag's value.
func FlagValue(name, value string) string {
	if secretName.MatchString(name) {
		return unlessHarmless(value)
	}
	return withoutUserInfo(value)
}

// unlessHarmless spares a switch, as in --use-service-account-credentials, and a file's name,
// as in --kubelet-client-key.
func unlessHarmless(value string) string {
	if value == "true" || value == "false" || pemFile.MatchString(value) {
		return value
	}
	return hidden
}

func withoutUserInfo(text string) string {
	return urlUserInfo.ReplaceAllString(text, "://"+hidden+"@")
}

type scalar struct {
	*yaml.Node
	secret bool
}

// scalarsOf appends the keys and values below a node, in the order written.
func scalarsOf(node *yaml.Node, secret bool, found []scalar) []scalar {
	switch node.Kind {
	case yaml.ScalarNode:
		return append(found, scalar{node, secret})
	case yaml.MappingNode:
		secretPair := false
		for pair := range slices.Chunk(node.Content, 2) {
			secretPair = secretPair || pair[0].Value == "name" && secretName.MatchString(pair[1].Value)
		}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0].Value
			hide := key != "name" && secret || key == "value" && secretPair || key == "env" || key == "extraEnvs" ||
				secretName.MatchString(key)
			found = scalarsOf(pair[1], hide, append(found, scalar{Node: pair[0]}))
		}
	default:
		for _, child := range node.Content {
			found = scalarsOf(child, secret, found)
		}
	}
	return found
}
