package yamledit

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode/utf8"
)

var (
	yaml12     = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// mask returns a copy of a text with the same lines and columns, less what the parser would needlessly refuse.
func mask(text string) string {
	if !utf8.ValidString(text) {
		text = string([]rune(text))
	}
	if strings.Contains(text, "%YAML") {
		text = yaml12.ReplaceAllString(text, "%YAML 1.1")
	}
	if hasJSONOnlyEscape(text) && json.Valid([]byte(text)) {
		text = jsonString.ReplaceAllStringFunc(text, maskJSONString)
	}
	return text
}

// hasJSONOnlyEscape reports whether a text may hold an escaped slash or a surrogate pair.
func hasJSONOnlyEscape(text string) bool {
	return strings.Contains(text, `\/`) || strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`)
}

func maskJSONString(written string) string {
	var text string
	if !hasJSONOnlyEscape(written) || json.Unmarshal([]byte(written), &text) != nil {
		return written
	}
	plain := quote(text)
	spare := utf8.RuneCountInString(written) - utf8.RuneCountInString(plain)
	if spare < 0 {
		return written
	}
	return plain + strings.Repeat(" ", spare)
}
