package configfile

import (
	"errors"
	"fmt"
	"strconv"
)

// SetString gives a field of a one-document YAML or JSON text a value, and makes the maps on the way to it.
// Every other line stays byte for byte.
func SetString(text, content string, path ...string) (string, error) {
	return setField(text, newString(content), path)
}

// SetBool is SetString for a boolean.
func SetBool(text string, content bool, path ...string) (string, error) {
	return setField(text, &value{shape: bareShape, text: strconv.FormatBool(content)}, path)
}

// Unset takes a field out, and its map too if that is then empty. Every other line stays byte for byte.
func Unset(text, parent, key string) (string, error) {
	return editFields(text, func(root *value) error {
		fields := root.get(parent)
		if !fields.is(mapShape) {
			return nil
		}
		fields.remove(key)
		if len(fields.entries) == 0 {
			root.remove(parent)
		}
		return nil
	})
}

func setField(text string, content *value, path []string) (string, error) {
	return editFields(text, func(parent *value) error {
		for _, key := range path[:len(path)-1] {
			if parent.get(key).isUnset() {
				parent.set(&entry{key: key, value: newMap()})
			}
			parent = parent.get(key)
			if !parent.is(mapShape) {
				return fmt.Errorf("%s is not a map", key)
			}
		}
		parent.set(&entry{key: path[len(path)-1], value: content})
		return nil
	})
}

func editFields(text string, change func(root *value) error) (string, error) {
	documents, err := parse(text)
	if err != nil {
		return "", inFile("input", err)
	}
	if len(documents) != 1 || !documents[0].root.is(mapShape) {
		return "", errors.New("it is not one YAML document with fields")
	}
	wanted := documents[0].root.clone()
	if err := change(wanted); err != nil {
		return "", err
	}
	edited, err := rewrite(text, documents, []*value{wanted})
	if err != nil {
		return "", inFile("input", err)
	}
	return edited, nil
}
