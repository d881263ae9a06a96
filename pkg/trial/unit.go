package trial

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed unit.sh
var unitScript string

var (
	comment    = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	wholeWord  = regexp.MustCompile(`^\$(\w+)$`)
	braced     = regexp.MustCompile(`\$\$|\$\{\w+\}`)
	assignment = regexp.MustCompile(
		`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*((?:"(?:[^"\\]|\\(?s:.))*"[ \t]*|'[^']*'[ \t]*)*)((?:[^\\\n]|\\(?s:.))*)`)
	quoted  = regexp.MustCompile(`"(?:[^"\\]|\\(?s:.))*"[ \t]*|'[^']*'[ \t]*`)
	escaped = regexp.MustCompile("\\\\([\"\\\\`$])")
)

// sourced is text, and the file that it comes from.
type sourced struct{ text, file string }

// Unit is what systemd makes the kubelet's command line from.
type Unit struct {
	files            []sourced
	environmentFiles map[string]string
	// Facts holds, by name, the output of the scripts' `show fact NAME`.
	Facts map[string]string
}

// ReadUnit reads the kubelet's unit as it is on disk. To spare an exec, the script more runs after unit.sh, and may use
// its function and variables.
func ReadUnit(ctx context.Context, on *host.Host, more string, args ...string) (Unit, error) {
	output, err := on.Run(ctx, host.Script{Name: "read-kubelet-unit", Text: unitScript + more, Args: args})
	if err != nil {
		return Unit{}, err
	}
	read := Unit{environmentFiles: map[string]string{}, Facts: map[string]string{}}
	for line := range strings.Lines(string(output)) {
		kind, rest, _ := strings.Cut(line, " ")
		encodedName, encodedText, _ := strings.Cut(rest, " ")
		name, nameErr := base64.StdEncoding.DecodeString(encodedName)
		text, textErr := base64.StdEncoding.DecodeString(encodedText)
		if err := errors.Join(nameErr, textErr); err != nil {
			return Unit{}, fmt.Errorf("reading the kubelet's unit on %s: %w", on.Node, err)
		}
		switch file := (sourced{string(text), string(name)}); {
		case kind == "fact":
			read.Facts[file.file] = file.text
		case kind == "environment":
			read.environmentFiles[file.file] = file.text
		case !slices.Contains(read.files, file):
			read.files = append(read.files, file)
		}
	}
	return read, nil
}

// settings returns the values of a [Service] key, since the last empty one.
func (u Unit) settings(key string) []sourced {
	var values []sourced
	u.scan("[Service]", func(name string, value sourced) {
		switch {
		case name != key:
		case value.text == "":
			values = nil
		default:
			values = append(values, value)
		}
	})
	return values
}

// scan visits the assignments in a section of each file.
func (u Unit) scan(wanted string, visit func(name string, value sourced)) {
	specifiers := u.specifiers()
	for _, file := range u.files {
		section := ""
		for line := range strings.Lines(strings.ReplaceAll(comment.ReplaceAllString(file.text, ""), "\\\n", " ")) {
			name, value, _ := strings.Cut(line, "=")
			name = strings.TrimSpace(name)
			switch {
			case strings.HasPrefix(name, "["):
				section = name
			case section == wanted:
				visit(name, sourced{specifiers.Replace(strings.TrimSpace(value)), file.file})
			}
		}
	}
}

func (u Unit) specifiers() *strings.Replacer {
	hostname := strings.TrimSpace(u.Facts["hostname"])
	short, _, _ := strings.Cut(hostname, ".")
	return strings.NewReplacer("%%",
		"%", "%H", hostname, "%l", short, "%n", "kubelet.service", "%N", "kubelet", "%p", "kubelet",
		"%h", "/root", "%t", "/run", "%E", "/etc", "%S", "/var/lib", "%L", "/var/log")
}

// environment returns the unit's variables. Files win over Environment, wherever they are named, as in systemd.
func (u Unit) environment() map[string]sourced {
	variables := map[string]sourced{}
	for line := range strings.Lines(u.Facts["manager-environment"]) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if strings.HasPrefix(value, "$'") {
			value = strings.Join(splitWords(value[1:]), " ")
		}
		variables[name] = sourced{value, "systemd's DefaultEnvironment"}
	}
	for _, setting := range u.settings("Environment") {
		for _, word := range splitWords(setting.text) {
			name, value, _ := strings.Cut(word, "=")
			variables[name] = sourced{value, setting.file}
		}
	}
	for _, setting := range u.settings("EnvironmentFile") {
		for _, file := range slices.Sorted(maps.Keys(u.environmentFiles)) {
			if named, _ := path.Match(strings.TrimPrefix(setting.text, "-"), file); !named {
				continue
			}
			for _, match := range assignment.FindAllStringSubmatch(
				comment.ReplaceAllString(u.environmentFiles[file], ""), -1) {
				value := quoted.ReplaceAllStringFunc(match[2], func(part string) string {
					part = strings.TrimSpace(part)
					return part[1 : len(part)-1]
				})
				variables[match[1]] = sourced{
					escaped.ReplaceAllString(strings.ReplaceAll(value+match[3], "\\\n", ""), "$1"), file,
				}
			}
		}
	}
	for _, setting := range u.settings("UnsetEnvironment") {
		for _, name := range splitWords(setting.text) {
			delete(variables, name)
		}
	}
	return variables
}

// arguments returns the words that the kubelet would be given. If a script starts it, they are only a
// guess: those in kubeadm's usual variables.
func (u Unit) arguments() (words []sourced, certain bool) {
	var start sourced
	if starts := u.settings("ExecStart"); len(starts) > 0 {
		start = starts[len(starts)-1]
	}
	command := splitWords(start.text)
	program := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == "kubelet" })
	if program < 0 {
		command = []string{"$KUBELET_CONFIG_ARGS", "$KUBELET_KUBEADM_ARGS", "$KUBELET_EXTRA_ARGS"}
	}
	return expand(command[program+1:], start.file, u.environment()), program >= 0
}
