package configfile

import (
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// AppendStrings is SetString for a list: it adds items at its end, and makes it if need be.
func AppendStrings(text string, items []string, path ...string) (string, error) {
	if len(items) == 0 {
		return text, nil
	}
	list := &value{Shape: yamledit.List}
	// setField reports a text that is not one document.
	if stream, err := yamledit.Parse(text); err == nil && len(stream.Roots()) == 1 {
		if present := stream.Roots()[0].Get(path...); present.Is(yamledit.List) {
			list = present
		} else if !present.IsUnset() {
			return "", fmt.Errorf("%s is not a list", strings.Join(path, "."))
		}
	}
	for _, item := range items {
		list.Items = append(list.Items, yamledit.NewString(item))
	}
	return setField(text, list, path)
}
