package configfile

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// SetString gives a field of a one-document YAML or JSON text a value, and makes the maps on the way to it.
// Every other line stays byte for byte.
func SetString(text, content string, path ...string) (string, error) {
	return setField(text, yamledit.NewString(content), path)
}

// SetBool is SetString for a boolean.
func SetBool(text string, content bool, path ...string) (string, error) {
	return setField(text, &value{Shape: yamledit.Bare, Text: strconv.FormatBool(content)}, path)
}

// Unset takes a field out, and its map too if that is then empty. Every other line stays byte for byte.
func Unset(text, parent, key string) (string, error) {
	return editFields(text, func(root *value) error {
		fields := root.Get(parent)
		if !fields.Is(yamledit.Map) {
			return nil
		}
		fields.Remove(key)
		if len(fields.Entries) == 0 {
			root.Remove(parent)
		}
		return nil
	})
}

func setField(text string, content *value, path []string) (string, error) {
	return editFields(text, func(parent *value) error {
		for _, key := range path[:len(path)-1] {
			if parent.Get(key).IsUnset() {
				parent.Set(&entry{Key: key, Value: yamledit.NewMap()})
			}
			parent = parent.Get(key)
			if !parent.Is(yamledit.Map) {
				return fmt.Errorf("%s is not a map", key)
			}
		}
		parent.Set(&entry{Key: path[len(path)-1], Value: content})
		return nil
	})
}

func editFields(text string, change func(root *value) error) (string, error) {
	stream, err := yamledit.Parse(text)
	if err != nil {
		return "", inFile("input", err)
	}
	wanted := stream.Roots()
	if len(wanted) != 1 || !wanted[0].Is(yamledit.Map) {
		return "", errors.New("it is not one YAML document with fields")
	}
	if err := change(wanted[0]); err != nil {
		return "", err
	}
	edited, err := stream.Rewrite(wanted)
	if err != nil {
		return "", inFile("input", err)
	}
	return edited, nil
}
