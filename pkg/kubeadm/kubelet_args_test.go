package kubeadm

import (
	"fmt"
	"strings"
	"testing"
)

func TestFindKubeletArgs(t *testing.T) {
	for text, want := range map[string]string{
		"# ARGS=\"--a\"\n":              "",
		"A=1\nARGS=\"--a --b\" \r\nB=2": "[--a --b true]",
		"ARGS=\"\"":                     "[ true]",
		"ARGS='--a'\n":                  "[--a false]",
		"ARGS=--a\nARGS=\"--b\"\n":      "[--a false][--b true]",
		"ARGS=\"--a \\\n--b\"\n":        "[--a \\\n--b false]",
		"ARGS=\"--a='b c'\"\n":          "[--a='b c' false]",
		"ARGS=\"--a\" # why\n":          "[--a false]",
	} {
		text = strings.ReplaceAll(text, "ARGS", "KUBELET_KUBEADM_ARGS")
		got := ""
		for _, args := range FindKubeletArgs(text) {
			got += fmt.Sprintf("[%s %t]", text[args.Start:args.End], args.Plain)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
