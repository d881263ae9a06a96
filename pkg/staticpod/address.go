package staticpod

import (
	"net/netip"
	"regexp"
	"slices"
)

var (
	ipv4Word = regexp.MustCompile(`\b\d+\.\d+\.\d+\.\d+\b`)
	ipv6Word = regexp.MustCompile(`[0-9A-Fa-f]*:[0-9A-Fa-f:]+`)
)

// ReplaceAddress replaces an address in a text, but only where it is whole: 10.0.0.1 is not found in 10.0.0.12.
func ReplaceAddress(text string, from, to netip.Addr) string {
	return wordsLike(from).ReplaceAllStringFunc(text, func(word string) string {
		if isAddress(word, from) {
			return to.String()
		}
		return word
	})
}

// MentionsAddress reports whether the text names the address.
func MentionsAddress(text string, address netip.Addr) bool {
	return slices.ContainsFunc(wordsLike(address).FindAllString(text, -1), func(word string) bool {
		return isAddress(word, address)
	})
}

func wordsLike(address netip.Addr) *regexp.Regexp {
	if address.Is4() {
		return ipv4Word
	}
	return ipv6Word
}

func isAddress(word string, address netip.Addr) bool {
	parsed, err := netip.ParseAddr(word)
	return err == nil && parsed == address
}
