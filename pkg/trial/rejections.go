package trial

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const gatesFlag = "feature-gates"

var (
	unknownFlag = regexp.MustCompile(`unknown flag: --(\S+)|unknown shorthand flag: '.' in -([^\s=]+)`)
	badValue    = regexp.MustCompile(
		`invalid argument .* for "(?:-\w, )?--([^"]+)" flag|flag needs an argument: --(\S+)`)
	unknownGate      = regexp.MustCompile(`unrecognized feature gate: ([^\s,\]]+)`)
	lockedGate       = regexp.MustCompile(`cannot set feature gate (\S+) to \w+, feature is ([^,\]]+)`)
	structuredError  = regexp.MustCompile(`"command failed"(?: err=|,"err":)("(?:[^"\\]|\\.)*")`)
	admissionPlugins = regexp.MustCompile(
		`(?s)--enable-admission-plugins strings.*?list of admission plugins:([^.]+)\.`)
)

// rejection is one thing that a program does not accept.
type rejection struct {
	// flag and gate name the offender, if the program did.
	flag, gate string
	// problem says what is wrong, in words that follow the program's name.
	problem string
	// fix says what to do, in words that come before the name of a place.
	fix string
}

// rejections finds all that a program rejects. It names one offender at a time, so each is dropped and
// the rest tried again. try returns the program's complaint, or "" if it has none.
func rejections(flags kubeadm.Flags, try func(args []string) (string, error)) ([]rejection, error) {
	var found []rejection
	// These would decide whether the program stops early, which is the caller's business.
	flags = withoutFlags(flags, "version", "help", "h")
	for {
		complaint, err := try(wordsOf(flags))
		if err != nil || complaint == "" {
			return found, err
		}
		rejected := parseComplaint(complaint)
		rest := withoutGate(flags, rejected.gate)
		if rejected.flag != "" {
			rest = withoutFlags(flags, rejected.flag)
		}
		if slices.Equal(wordsOf(rest), wordsOf(flags)) {
			return append(found, rejection{
				problem: "rejects its flags: " + shorten(hideSecrets(complaint, flags)), fix: "correct them in",
			}), nil
		}
		// The kubelet fills in such a reference only when it starts the real pod.
		unresolved := badValue.MatchString(complaint) && slices.ContainsFunc(flags, func(flag kubeadm.Flag) bool {
			return sameFlag(flag.Name, rejected.flag) && strings.Contains(flag.Value, "$(")
		})
		if !unresolved {
			found = append(found, rejected)
		}
		flags = rest
	}
}

// Complaint returns the error with which a program's output ends, fit to be shown.
func Complaint(output string, flags kubeadm.Flags) string {
	// The kubelet follows an invalid configuration's faults with all of it, secrets included.
	complaint, _, _ := strings.Cut(complaintIn(output), ", path: &")
	return shorten(hideSecrets(complaint, flags))
}

// complaintIn returns the error with which a program's output ends.
func complaintIn(output string) string {
	if match := structuredError.FindStringSubmatch(output); match != nil {
		if text, err := strconv.Unquote(match[1]); err == nil {
			return text
		}
	}
	// A message of several lines is printed as an indented block.
	if _, block, found := strings.Cut(output, `"command failed" err=<`); found {
		return strings.Join(strings.Fields(strings.TrimSuffix(strings.TrimSpace(block), ">")), " ")
	}
	output = strings.TrimSpace(output)
	return cmp.Or(strings.TrimPrefix(output[strings.LastIndex(output, "\n")+1:], "Error: "),
		"it failed and printed nothing")
}

// parseComplaint works out what a program's error message rejects. It never quotes a value, which may be secret.
func parseComplaint(complaint string) rejection {
	if match := unknownGate.FindStringSubmatch(complaint); match != nil {
		return rejection{
			gate: match[1], problem: "does not know the feature gate " + match[1], fix: "take the gate out of",
		}
	}
	if match := lockedGate.FindStringSubmatch(complaint); match != nil {
		return rejection{
			gate:    match[1],
			problem: "rejects the setting of the feature gate " + match[1] + ", which is " + match[2],
			fix:     "take the gate out of",
		}
	}
	if match := badValue.FindStringSubmatch(complaint); match != nil {
		name := match[1] + match[2]
		return rejection{
			flag:    name,
			problem: "rejects the value of --" + name,
			fix:     "give it a value that the new release's --help allows, in",
		}
	}
	if match := unknownFlag.FindStringSubmatch(complaint); match != nil {
		name := match[1] + match[2]
		return rejection{flag: name, problem: "does not know the flag --" + name, fix: "take the flag out of"}
	}
	return rejection{}
}

// pluginsIn returns the admission plugins that the flags name.
func pluginsIn(flags kubeadm.Flags) []string {
	var plugins []string
	for _, flag := range flags {
		if slices.Contains([]string{"enable-admission-plugins", "disable-admission-plugins", "admission-control"},
			flag.Name) && !strings.Contains(flag.Value, "$(") {
			plugins = append(plugins, splitList(flag.Value)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(plugins)))
}

// knownPlugins reads the API server's --help.
func knownPlugins(help string) []string {
	if match := admissionPlugins.FindStringSubmatch(help); match != nil {
		return splitList(match[1])
	}
	return nil
}

func splitList(list string) []string {
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

// sameFlag compares names as the components do.
func sameFlag(a, b string) bool {
	return strings.ReplaceAll(a, "_", "-") == strings.ReplaceAll(b, "_", "-")
}

func withoutFlags(flags kubeadm.Flags, names ...string) kubeadm.Flags {
	return slices.DeleteFunc(slices.Clone(flags), func(flag kubeadm.Flag) bool {
		return slices.ContainsFunc(names, func(name string) bool { return sameFlag(flag.Name, name) })
	})
}

func withoutGate(flags kubeadm.Flags, gate string) kubeadm.Flags {
	var rest kubeadm.Flags
	for _, flag := range flags {
		if setsGate(flag, gate) {
			kept := slices.DeleteFunc(strings.Split(flag.Value, ","), func(setting string) bool {
				return gateName(setting) == gate
			})
			if len(kept) == 0 {
				continue
			}
			flag = newFlag(gatesFlag, strings.Join(kept, ","))
		}
		rest = append(rest, flag)
	}
	return rest
}

func setsGate(flag kubeadm.Flag, gate string) bool {
	return gate != "" && sameFlag(flag.Name, gatesFlag) &&
		slices.ContainsFunc(strings.Split(flag.Value, ","), func(setting string) bool {
			return gateName(setting) == gate
		})
}

// gateName reads [COMPONENT:]NAME=VALUE.
func gateName(setting string) string {
	name, _, _ := strings.Cut(setting, "=")
	return strings.TrimSpace(name[strings.Index(name, ":")+1:])
}

func newFlag(name, value string) kubeadm.Flag {
	return kubeadm.Flag{Name: name, Value: value, Words: []string{"--" + name + "=" + value}}
}

func wordsOf(flags kubeadm.Flags) []string {
	var words []string
	for _, flag := range flags {
		words = append(words, flag.Words...)
	}
	return words
}
