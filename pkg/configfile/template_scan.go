package configfile

import (
	"regexp"
	"slices"
	"strings"
)

// declarationReach is how far before the group's name the word apiVersion may be.
const declarationReach = 80

var (
	apiVersionWord = regexp.MustCompile(`(?i)api_?version`)
	oldVersionName = regexp.MustCompile(`^v1(alpha\d|beta[123])`)
	argumentsKey   = regexp.MustCompile(`^(kubeletE|e)xtraArgs:\s*(#.*)?$`)
	argumentsMap   = regexp.MustCompile(`^(kubeletE|e)xtraArgs:\s*\{\s*(["'\w}]|$)`)
	argumentEntry  = regexp.MustCompile(`^["']?(\w[\w-]*|\{\{[^}]*\}\}|\$\{[^}]*\})["']?:(\s|$)`)

	migratedKinds = []string{initKind, joinKind, clusterKind}
)

// textScan is what can be told about kubeadm documents in a text without parsing it.
type textScan struct {
	declared bool
	// oldLine is the first line that v1beta4 would not have, or 0.
	oldLine    int
	directives bool
}

func scanText(text string) textScan {
	var scan textScan
	text = strings.ReplaceAll(text, `.io\/`, ".io/") // Some JSON writers escape every slash.
	if !strings.Contains(text, groupPrefix) &&
		!slices.ContainsFunc(migratedKinds, func(kind string) bool { return strings.Contains(text, kind) }) {
		return scan
	}
	number, previous := 0, ""
	fields := oldFieldFinder{argumentsIndent: -1, discoveryIndent: -1}
	var generatedVersion, kubeadmKind bool
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimRight(line, "\r\n")
		content := strings.TrimSpace(line)
		if content == "" || content[0] == '#' {
			continue
		}
		declared, old := scanDeclarations(previous, line)
		generatedVersion = generatedVersion || strings.HasPrefix(content, "apiVersion:") && hasPlaceholder(content)
		if kind, found := strings.CutPrefix(content, "kind:"); found {
			kubeadmKind = kubeadmKind || slices.Contains(migratedKinds, strings.Trim(kind, ` "'`))
		}
		scan.declared = scan.declared || declared || generatedVersion && kubeadmKind
		scan.directives = scan.directives || hasDirective(content)
		previous = content

		old = fields.isOld(indentOf(line), content) || old
		if old && scan.oldLine == 0 {
			scan.oldLine = number
		}
	}
	if !scan.declared {
		scan.oldLine = 0
	}
	return scan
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

// scanDeclarations looks for "apiVersion: kubeadm.k8s.io/...", however it is quoted or wrapped.
func scanDeclarations(previous, line string) (declared, old bool) {
	for {
		before, after, found := strings.Cut(line, groupPrefix)
		if !found {
			return declared, old
		}
		if strings.Trim(before, " \t\"'") == "" {
			before = previous
		}
		if apiVersionWord.MatchString(before[max(0, len(before)-declarationReach):]) {
			declared = true
			old = old || oldVersionName.MatchString(after[:min(len(after), len("v1alpha1"))])
		}
		line, previous = after, ""
	}
}
