package configfile

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\uFEFF"

// These leave a byte-order mark in the text, so that encode writes one only where there was one.
var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// encoding is how a file stores its text.
type encoding struct {
	// utf16 is the codec of a UTF-16 file, and nil for UTF-8.
	utf16  textencoding.Encoding
	marked bool
}

// Text returns the text of a UTF-8 or UTF-16 file as UTF-8, without a byte-order mark.
func Text(file []byte) string {
	text, _ := decode(file)
	return text
}

func decode(file []byte) (string, encoding) {
	e := encoding{utf16: utf16Order(file)}
	text := string(file)
	if e.utf16 != nil {
		text, _ = e.utf16.NewDecoder().String(text) // what is broken becomes U+FFFD, which Migrate notices
	}
	text, e.marked = strings.CutPrefix(text, byteOrderMark)
	return text, e
}

// utf16Order recognizes UTF-16 by its byte-order mark, or else by the zero half of its first character.
func utf16Order(file []byte) textencoding.Encoding {
	switch {
	case len(file) < 2:
		return nil
	case bytes.HasPrefix(file, []byte{0xFF, 0xFE}), file[0] != 0 && file[1] == 0:
		return utf16LE
	case bytes.HasPrefix(file, []byte{0xFE, 0xFF}), file[0] == 0 && file[1] != 0:
		return utf16BE
	}
	return nil
}

func (e encoding) encode(text string) []byte {
	if e.marked {
		text = byteOrderMark + text
	}
	if e.utf16 != nil {
		text, _ = e.utf16.NewEncoder().String(text) // UTF-16 has every character
	}
	return []byte(text)
}

// markPlaceholder is a comment for a "---" line, which holds the place of the byte-order mark after it.
const markPlaceholder = " #\uE000"

var (
	innerMark       = regexp.MustCompile(`(?m)^(---[^\r\n]*)(\r?\n)` + byteOrderMark)
	hiddenInnerMark = regexp.MustCompile(markPlaceholder + `(\r?\n)`)
)

// hideInnerMarks takes the byte-order mark off each later document, where joining files leaves one.
// kubeadm reads past it, but the parser here would make it part of the first key.
func hideInnerMarks(text string) (plain string, restore func(string) string) {
	if !strings.Contains(text, "\n"+byteOrderMark) || strings.Contains(text, markPlaceholder) {
		return text, func(text string) string { return text }
	}
	return innerMark.ReplaceAllString(text, "${1}"+markPlaceholder+"${2}"),
		func(text string) string { return hiddenInnerMark.ReplaceAllString(text, "${1}"+byteOrderMark) }
}

// checkEncoding warns of encodings that are kept although kubeadm cannot read them.
func (m *migration) checkEncoding(text string, e encoding) {
	switch {
	case e.utf16 != nil:
		m.warn(0, "the file is UTF-16, which kubeadm cannot read; save it as UTF-8 before use")
	case !utf8.ValidString(text):
		m.warn(0, "a comment is not UTF-8, which kubeadm cannot read; save the file as UTF-8 before use")
	}
}
