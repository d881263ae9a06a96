package configfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// Text returns a file's text as UTF-8, without a byte-order mark. PowerShell writes UTF-16, with one.
func Text(file []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file) // What is broken becomes U+FFFD.
	return string(text)
}
