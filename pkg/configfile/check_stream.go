package configfile

import "strings"

func (m *migration) checkRepeatedKinds(configs []*value) {
	counts := map[string]int{}
	for _, config := range configs {
		kind := config.find("kind")
		counts[kind.value.text]++
		if counts[kind.value.text] == 2 {
			m.warn(kind.line(), "a second %s; kubeadm accepts one of each kind in a file", kind.value.text)
		}
	}
}

// checkSeparators warns of valid YAML that kubeadm refuses: it cuts a file at each "---" and wants
// a kind in every piece but an empty first or last one.
func (m *migration) checkSeparators(text string, documents []document) {
	if m.embedded || !hasKubeadmRoot(documents) {
		return
	}
	number, pieceLines, pieceHasContent := 0, 0, false
	for line := range strings.Lines(text) {
		number++
		if !strings.HasPrefix(line, "---") {
			content := strings.TrimSpace(line)
			pieceLines++
			pieceHasContent = pieceHasContent || content != "" && content[0] != '#' && line[0] != '%'
			continue
		}
		if number > 1 && !pieceHasContent {
			m.warn(number, "kubeadm refuses a --- with no document above it; remove this line before use")
		}
		pieceLines, pieceHasContent = 0, false
	}
	if pieceLines > 0 && !pieceHasContent {
		m.warn(number-pieceLines, "kubeadm refuses a --- with no document below it; remove this line before use")
	}
}

func hasKubeadmRoot(documents []document) bool {
	for _, d := range documents {
		if isKubeadm(d.root) {
			return true
		}
	}
	return false
}
