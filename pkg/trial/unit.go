package trial

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed unit.sh
var unitScript string

var (
	comment    = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	wholeWord  = regexp.MustCompile(`^\$(\w+)$`)
	braced     = regexp.MustCompile(`\$\{\w+\}`)
	assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*((?:"(?:[^"\\]|\\(?s:.))*"[ \t]*|'[^']*'[ \t]*)*)((?:[^\\\n]|\\(?s:.))*)`)
	quoted     = regexp.MustCompile(`"(?:[^"\\]|\\(?s:.))*"[ \t]*|'[^']*'[ \t]*`)
	escaped    = regexp.MustCompile("\\\\([\"\\\\`$])")
)

// sourced is text, and the file that it comes from.
type sourced struct{ text, file string }

// unit is what systemd makes the kubelet's command line from.
type unit struct {
	files            []sourced
	environmentFiles map[string]string
}

func readUnit(ctx context.Context, on *host.Host) (unit, error) {
	output, err := on.Run(ctx, host.Script{Name: "read-kubelet-unit", Text: unitScript})
	if err != nil {
		return unit{}, err
	}
	read := unit{environmentFiles: map[string]string{}}
	for line := range strings.Lines(string(output)) {
		kind, rest, _ := strings.Cut(line, " ")
		encodedName, encodedText, _ := strings.Cut(rest, " ")
		name, nameErr := base64.StdEncoding.DecodeString(encodedName)
		text, textErr := base64.StdEncoding.DecodeString(encodedText)
		if err := errors.Join(nameErr, textErr); err != nil {
			return unit{}, fmt.Errorf("reading the kubelet's unit on %s: %w", on.Node, err)
		}
		if file := (sourced{string(text), string(name)}); kind != "unit" {
			read.environmentFiles[file.file] = file.text
		} else if !slices.Contains(read.files, file) {
			read.files = append(read.files, file)
		}
	}
	return read, nil
}

// settings returns the values of a [Service] key, since the last empty one.
func (u unit) settings(key string) []sourced {
	var values []sourced
	for _, file := range u.files {
		section := ""
		for line := range strings.Lines(strings.ReplaceAll(comment.ReplaceAllString(file.text, ""), "\\\n", " ")) {
			name, value, _ := strings.Cut(line, "=")
			switch name, value = strings.TrimSpace(name), strings.TrimSpace(value); {
			case strings.HasPrefix(name, "["):
				section = name
			case section != "[Service]" || name != key:
			case value == "":
				values = nil
			default:
				values = append(values, sourced{value, file.file})
			}
		}
	}
	return values
}

// environment lets files win over Environment, wherever they are named, as systemd does.
func (u unit) environment() map[string]sourced {
	variables := map[string]sourced{}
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
			for _, match := range assignment.FindAllStringSubmatch(comment.ReplaceAllString(u.environmentFiles[file], ""), -1) {
				value := quoted.ReplaceAllStringFunc(match[2], func(part string) string {
					part = strings.TrimSpace(part)
					return part[1 : len(part)-1]
				})
				variables[match[1]] = sourced{escaped.ReplaceAllString(strings.ReplaceAll(value+match[3], "\\\n", ""), "$1"), file}
			}
		}
	}
	return variables
}

// arguments returns the words that the kubelet would be given. If a script starts it, they are only a
// guess: those in kubeadm's usual variables.
func (u unit) arguments() (words []sourced, certain bool) {
	var start sourced
	if starts := u.settings("ExecStart"); len(starts) > 0 {
		start = starts[len(starts)-1]
	}
	command := splitWords(start.text)
	program := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == "kubelet" })
	if program < 0 {
		command = []string{"$KUBELET_CONFIG_ARGS", "$KUBELET_KUBEADM_ARGS", "$KUBELET_EXTRA_ARGS"}
	}
	variables := u.environment()
	for _, word := range command[program+1:] {
		if match := wholeWord.FindStringSubmatch(word); match != nil {
			for _, part := range splitWords(variables[match[1]].text) {
				words = append(words, sourced{part, variables[match[1]].file})
			}
			continue
		}
		word = braced.ReplaceAllStringFunc(word, func(reference string) string {
			return os.Expand(reference, func(name string) string { return variables[name].text })
		})
		words = append(words, sourced{word, start.file})
	}
	return words, program >= 0
}

// splitWords splits at spaces outside quotes, and takes the quotes away.
func splitWords(text string) []string {
	var (
		words         []string
		word          strings.Builder
		quote         rune
		begun, escape bool
	)
	for _, r := range text {
		switch {
		case escape:
			word.WriteRune(r)
			escape = false
		case r == '\\':
			begun, escape = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			begun, quote = true, r
		case quote == 0 && unicode.IsSpace(r):
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun = false
		default:
			word.WriteRune(r)
			begun = true
		}
	}
	if begun {
		words = append(words, word.String())
	}
	return words
}
