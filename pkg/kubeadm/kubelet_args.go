package kubeadm

import (
	"regexp"
	"slices"
	"strings"
)

var kubeletArgs = regexp.MustCompile(`^KUBELET_KUBEADM_ARGS=(?:"([^"]*)"|'([^']*)'|([^"'\n]*))(.*)`)

// KubeletArgs is the place of one value of KUBELET_KUBEADM_ARGS in the text of KubeletFlags.
type KubeletArgs struct {
	// Start and End are the value's offsets, without its quotes.
	Start, End int
	// Plain means that it is as kubeadm writes it: alone on one line, in double quotes, with no quote or escape inside.
	// Only then is it safe to split at spaces.
	Plain bool
}

// FindKubeletArgs returns a KubeletArgs for each line that begins an assignment to KUBELET_KUBEADM_ARGS.
func FindKubeletArgs(text string) (found []KubeletArgs) {
	offset := 0
	for line := range strings.Lines(text) {
		if match := kubeletArgs.FindStringSubmatchIndex(text[offset:]); match != nil {
			group := 2 + slices.IndexFunc(match[2:], func(index int) bool { return index >= 0 })
			start, end := offset+match[group], offset+match[group+1]
			doubleQuoted, after := group == 2, text[offset+match[8]:offset+match[9]]
			found = append(found, KubeletArgs{
				Start: start, End: end,
				Plain: doubleQuoted && !strings.ContainsAny(text[start:end], "'\\\n") &&
					strings.Trim(after, " \t\r") == "",
			})
		}
		offset += len(line)
	}
	return found
}
