package trial

import (
	"os"
	"strings"
	"unicode"
)

// expand replaces the variables in a command's words, which come from the given file.
func expand(command []string, file string, variables map[string]sourced) (words []sourced) {
	for _, word := range command {
		if match := wholeWord.FindStringSubmatch(word); match != nil {
			for _, part := range splitWords(variables[match[1]].text) {
				words = append(words, sourced{part, variables[match[1]].file})
			}
			continue
		}
		word = braced.ReplaceAllStringFunc(word, func(reference string) string {
			if reference == "$$" {
				return "$"
			}
			return os.Expand(reference, func(name string) string { return variables[name].text })
		})
		words = append(words, sourced{word, file})
	}
	return words
}

// splitWords splits at spaces outside quotes, and takes the quotes away.
func splitWords(text string) []string {
	var (
		words         []string
		word          strings.Builder
		quote         rune
		begun, escape bool
	)
	for _, r := range text {
		switch {
		case escape:
			word.WriteRune(r)
			escape = false
		case r == '\\':
			begun, escape = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			begun, quote = true, r
		case quote == 0 && unicode.IsSpace(r):
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun = false
		default:
			word.WriteRune(r)
			begun = true
		}
	}
	if begun {
		words = append(words, word.String())
	}
	return words
}
