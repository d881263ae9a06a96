package configfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// checkLeftovers refuses a file in which anything old is out of the rules' reach, so that it is never half converted.
func (m *migration) checkLeftovers() error {
	for _, kind := range slices.Sorted(maps.Keys(m.oldLines)) {
		if m.currentKinds[kind] {
			return templateAt(m.oldLines[kind], "this old %s is kept beside a v1beta4 one, as if for an older "+
				"Kubernetes; delete it when that is no longer needed, or else set its apiVersion to v1beta4", kind)
		}
	}
	for _, unread := range m.unread {
		if err := m.checkUnread(unread); err != nil {
			return err
		}
	}
	rows := m.text.Whole().Rows
	for line := range oldVersionLines(m.original(rows)) {
		if row := rows[line-1]; !m.settled[row.Number] {
			return templateAt(row.Number, "an old kubeadm API version is written here, outside a document that can be "+
				"converted; change it to v1beta4 by hand, with the arguments and timeouts that go with it")
		}
	}
	return nil
}

var generatedVersion = regexp.MustCompile(`kubeadm\.k8s\.io/(v1beta)?[{$<%]`)

func (m *migration) checkUnread(unread unreadSpan) error {
	text := m.original(unread.rows)
	scan := scanText(text)
	if !scan.declared {
		return nil
	}
	line, why := scan.declaredLine, ""
	if unread.reason != nil {
		why = fmt.Sprintf(" (line %d: %s)", unread.reason.Line, unread.reason.Message)
	}
	if scan.oldLine > 0 || generatedVersion.MatchString(text) {
		return templateAt(unread.rows[max(scan.oldLine, line)-1].Number,
			"this template or program holds an old kubeadm document that cannot be read as YAML%s; by hand, set "+
				"apiVersion to v1beta4, make each argument a name and a value, and move the timeouts", why)
	}
	m.found = true
	m.warn(unread.rows[line-1].Number,
		"this document is not plain YAML and was not checked in full%s; nothing in it looks older than v1beta4", why)
	return nil
}
