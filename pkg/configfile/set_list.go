package configfile

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// AppendStrings is SetString for a list: it adds items at its end, and makes it if need be.
func AppendStrings(text string, items []string, path ...string) (string, error) {
	if len(items) == 0 {
		return text, nil
	}
	list := &value{shape: listShape}
	// setField reports a text that is not one document.
	if documents, err := parse(text); err == nil && len(documents) == 1 {
		if present := documents[0].root.get(path...); present.is(listShape) {
			list = present.clone()
		} else if !present.isUnset() {
			return "", fmt.Errorf("%s is not a list", strings.Join(path, "."))
		}
	}
	for _, item := range items {
		list.items = append(list.items, newString(item))
	}
	return setField(text, list, path)
}

func (p *patcher) appendItems(list *yaml.Node, items []*value) {
	if len(items) == 0 {
		return
	}
	added := &value{shape: listShape, items: items}
	if len(list.Content) == 0 {
		p.replace(p.contentStart(list), p.end(list), p.style.flow(added))
		return
	}
	end := p.end(list.Content[len(list.Content)-1])
	if isFlow(list) {
		flow := p.style.flow(added)
		p.insert(end, ", "+flow[1:len(flow)-1])
		return
	}
	p.insertBlock(p.lineAt(end).next, p.lineAt(p.contentStart(list)).indent, added)
}
