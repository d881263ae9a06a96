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

func setField(text string, content *value, path []string) (string, error) {
	documents, err := parse(text)
	if err != nil {
		return "", inFile("input", err)
	}
	if len(documents) != 1 || !documents[0].root.is(mapShape) || len(path) == 0 {
		return "", errors.New("it is not one YAML document with fields")
	}
	wanted := documents[0].root.clone()
	parent := wanted
	for _, key := range path[:len(path)-1] {
		if parent.get(key).isUnset() {
			parent.set(&entry{key: key, value: newMap()})
		}
		if parent = parent.get(key); !parent.is(mapShape) {
			return "", fmt.Errorf("%s is not a map", key)
		}
	}
	parent.set(&entry{key: path[len(path)-1], value: content})
	edited, err := rewrite(text, documents, []*value{wanted})
	if err != nil {
		return "", inFile("input", err)
	}
	return edited, nil
}
