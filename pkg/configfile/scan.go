package configfile

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// declarationReach is how far before the group's name the word apiVersion may be.
const declarationReach = 80

const oldName = `v1(?:alpha\d|beta[123])\b`

var (
	apiVersionWord   = regexp.MustCompile(`(?i)(^|[^a-z_]|\\n)api_?version`)
	anyGeneratedAPI  = regexp.MustCompile(`^apiVersion:.*[{$<]`)
	migratedKindLine = regexp.MustCompile(`^kind:[ "']*(Init|Join|Cluster)Configuration\b`)

	// oldVersion matches the whole name, with the word before it, or a variable that holds its second half.
	oldVersion = regexp.MustCompile(`(?:\b([a-z]+) +)?kubeadm\.k8s\.io(?:\\?/|/[{$<].{0,80}?\W)` + oldName +
		`|(?i:kubeadm\w*(?:api|version)\w*)[\s"':=?]+(?:[$\{]+\w+:?-)?` + oldName)
	// keywords may stand before a value. After any other word the name is prose.
	keywords = strings.Fields("echo printf return then else or and if default")
	// A JSON patch's target has the group and the version apart.
	targetGroup   = regexp.MustCompile(`\bgroup["']?: *["']?kubeadm\.k8s\.io\b`)
	targetVersion = regexp.MustCompile(`\bversion["']?: *["']?` + oldName)

	argumentsKey  = regexp.MustCompile(`^(kubeletE|e)xtraArgs:\s*$`)
	argumentsMap  = regexp.MustCompile(`^(kubeletE|e)xtraArgs:\s*\{\s*(["'\w}]|$)`)
	argumentEntry = regexp.MustCompile(`^["']?(\w[\w-]*|\{\{[^}]*\}\}|\$\{[^}]*\})["']?:(\s|$)`)
)

// MentionsKubeadm reports whether a text file, in any format, declares a kubeadm apiVersion or names an old one,
// outside its comments. It is a quick way to pass over the other files in a directory.
func MentionsKubeadm(file []byte) bool {
	text := Text(file)
	scan := scanText(text)
	return !strings.Contains(text, "\x00") && (scan.declared || scan.oldLine > 0)
}

// codeLines yields each line that is not blank or a comment, with its number, and without a comment at its end.
func codeLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			content := strings.TrimSpace(line)
			if content == "" || content[0] == '#' && !strings.HasPrefix(content, "#@") {
				continue
			}
			// After a quote, "#" may be inside a string.
			if code, _, found := strings.Cut(line, " # "); found && strings.Count(code, `"`)%2 == 0 {
				line = code
			}
			if !yield(number, strings.TrimRight(line, " \t\r\n")) {
				return
			}
		}
	}
}

// oldVersionLines yields the lines that name an old version of kubeadm's API, wherever they do.
func oldVersionLines(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		// The lines of a target's group and version, until a list item or a document starts.
		group, version := 0, 0
		for number, line := range codeLines(text) {
			if content := strings.TrimSpace(line); content[0] == '-' || content == "{" {
				group, version = 0, 0
			}
			if strings.Contains(line, "group") && targetGroup.MatchString(line) {
				group = number
			}
			old := 0
			if strings.Contains(line, "v1beta") || strings.Contains(line, "v1alpha") {
				if targetVersion.MatchString(line) {
					version = number
				}
				if slices.ContainsFunc(oldVersion.FindAllStringSubmatch(line, -1), func(match []string) bool {
					return match[1] == "" || slices.Contains(keywords, match[1])
				}) {
					old = number
				}
			}
			if group > 0 && version > 0 && max(group, version)-min(group, version) <= 4 {
				old, group, version = version, 0, 0
			}
			if old > 0 && !yield(old) {
				return
			}
		}
	}
}

// textScan is what can be told about kubeadm documents in a text without parsing it.
type textScan struct {
	declared     bool
	declaredLine int
	// oldLine is a line that v1beta4 would not have, or 0.
	oldLine int
}

func scanText(text string) (scan textScan) {
	if !strings.Contains(text, "Configuration") && !strings.Contains(strings.ToLower(text), "kubeadm") {
		return scan
	}
	text = strings.ReplaceAll(text, `.io\/`, ".io/") // Some JSON writers escape every slash.
	fields := oldFieldFinder{argumentsIndent: -1, discoveryIndent: -1}
	var generated, kubeadmKind bool
	previous := ""
	for number, line := range codeLines(text) {
		content := strings.TrimSpace(line)
		generated = generated || anyGeneratedAPI.MatchString(content)
		kubeadmKind = kubeadmKind || migratedKindLine.MatchString(content)
		if !scan.declared && (declares(previous, line) || generated && kubeadmKind) {
			scan.declared, scan.declaredLine = true, number
		}
		if fields.isOld(yamledit.Indent(line), content) && scan.oldLine == 0 {
			scan.oldLine = number
		}
		previous = content
	}
	if !scan.declared {
		scan.oldLine = 0
	}
	for line := range oldVersionLines(text) {
		scan.oldLine = line
		break
	}
	return scan
}

// declares looks for "apiVersion: kubeadm.k8s.io/...", however it is quoted or wrapped.
func declares(previous, line string) bool {
	for {
		before, after, found := strings.Cut(line, groupPrefix)
		if !found {
			return false
		}
		if strings.Trim(before, " \t\"'") == "" {
			before = previous
		}
		if apiVersionWord.MatchString(before[max(0, len(before)-declarationReach):]) {
			return true
		}
		line, previous = after, ""
	}
}

// oldFieldFinder follows a text line by line. An indent is that of the key that it is below, or -1.
type oldFieldFinder struct{ argumentsIndent, discoveryIndent int }

// isOld reports whether the next line has a field that v1beta4 lays out differently.
func (f *oldFieldFinder) isOld(indent int, content string) bool {
	old := strings.HasPrefix(content, "timeoutForControlPlane:") ||
		f.discoveryIndent >= 0 && indent > f.discoveryIndent && strings.HasPrefix(content, "timeout:") ||
		f.argumentsIndent >= 0 && indent > f.argumentsIndent && argumentEntry.MatchString(content)
	if strings.ContainsRune("{<%$", rune(content[0])) { // A template's own lines end no block.
		return old
	}
	if content == "discovery:" {
		f.discoveryIndent = indent
	} else if indent <= f.discoveryIndent {
		f.discoveryIndent = -1
	}
	f.argumentsIndent = -1
	if !strings.Contains(content, "xtraArgs:") {
		return old
	}
	if argumentsKey.MatchString(content) {
		f.argumentsIndent = indent
	}
	return old || argumentsMap.MatchString(content)
}
