package staticpod

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/redact"
)

// Describe gives a line per edit. It leaves out the values of environment variables, and of flags that look secret.
func (e Edits) Describe() []string {
	var lines []string
	if e.program != nil {
		lines = append(lines, "runs another program")
	}
	for _, name := range slices.Sorted(maps.Keys(e.flags)) {
		if len(e.flags[name]) == 0 {
			lines = append(lines, "without --"+name)
		}
		for _, flag := range e.flags[name] {
			lines = append(lines, DescribeFlag(flag))
		}
	}
	var patch any
	if json.Unmarshal(e.patch, &patch) == nil {
		lines = append(lines, describePatch("", patch, e.component)...)
	}
	return lines
}

// DescribeFlag spells a flag for output, without secrets.
func DescribeFlag(flag kubeadm.Flag) string {
	if flag.Value == "" {
		return flag.Words[0]
	}
	return "--" + flag.Name + "=" + redact.FlagValue(flag.Name, flag.Value)
}

func describePatch(path string, value any, component string) []string {
	var lines []string
	switch value := value.(type) {
	case nil:
		return []string{"without " + path}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if !strings.HasPrefix(key, "$") {
				lines = append(lines, describePatch(strings.TrimPrefix(strings.TrimPrefix(path+"."+key, "."), "spec."),
					value[key], component)...)
			}
		}
	case []any:
		for _, item := range value {
			lines = append(lines, describeItem(path, item, component)...)
		}
	default:
		if strings.HasPrefix(path, "metadata.annotations") {
			return []string{path}
		}
		return []string{fmt.Sprintf("%s: %v", path, value)}
	}
	return slices.Compact(lines)
}

func describeItem(path string, item any, component string) []string {
	fields, _ := item.(map[string]any)
	if path == "containers" && fields["name"] == component && fields["$patch"] == nil {
		delete(fields, "name")
		return describePatch("", fields, component)
	}
	line := path
	for _, key := range []string{"mountPath", "name", "containerPort", "ip"} {
		if id, found := fields[key]; found {
			line = fmt.Sprintf("%s: %v", path, id)
			break
		}
	}
	if hostPath, ok := fields["hostPath"].(map[string]any); ok && hostPath["path"] != nil {
		line += fmt.Sprintf(" (%v)", hostPath["path"])
	}
	if fields["$patch"] == "delete" {
		line = "without " + line
	}
	return []string{line}
}
