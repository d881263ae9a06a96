package configfile

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// encoding is how a file stores its text.
type encoding struct {
	// utf16 is nil for UTF-8.
	utf16  byteOrder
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
		units := make([]uint16, len(file)/2)
		for i := range units {
			units[i] = e.utf16.Uint16(file[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	text, e.marked = strings.CutPrefix(text, byteOrderMark)
	return text, e
}

// utf16Order recognizes UTF-16 by its byte-order mark, or else by the zero half of its first character.
func utf16Order(file []byte) byteOrder {
	switch {
	case len(file) < 2:
		return nil
	case bytes.HasPrefix(file, []byte{0xFF, 0xFE}), file[0] != 0 && file[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(file, []byte{0xFE, 0xFF}), file[0] == 0 && file[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func (e encoding) encode(text string) []byte {
	if e.marked {
		text = byteOrderMark + text
	}
	if e.utf16 == nil {
		return []byte(text)
	}
	file := make([]byte, 0, 2*len(text))
	for _, unit := range utf16.Encode([]rune(text)) {
		file = e.utf16.AppendUint16(file, unit)
	}
	return file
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
