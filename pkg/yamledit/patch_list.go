package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patchMapToList turns a map into a list of names and values, which has an item for each entry, in their order.
func (p *patcher) patchMapToList(at slot, want *Value) {
	start := p.start(at.node)
	if i := strings.Index(p.text[start:p.afterProperties(at.node)], "!!map"); i >= 0 {
		p.replace(start+i, start+i+len("!!map"), "!!seq")
	}
	if isFlow(at.node) {
		open, end := p.contentStart(at.node), p.end(at.node)
		p.replace(open, open+1, "[")
		p.replace(end-1, end, "]")
	} else if len(want.Items) == 0 {
		p.insert(p.beforeBlock(at), " []")
	}

	own, rest := slots(at.node), want.Items
	for _, s := range own {
		if !isMergeKey(s.key) {
			p.patchEntryToItem(s, rest[0])
			rest = rest[1:]
			continue
		}
		// A list cannot have a merge key, so the items that it brought are written out.
		inherited := len(want.Items) - len(own) + 1
		if inherited == 0 {
			p.remove(s, nil)
		} else {
			p.replaceEntry(s, &Value{Shape: List, Items: rest[:inherited]})
		}
		rest = rest[inherited:]
	}
}

func (p *patcher) patchEntryToItem(s slot, item *Value) {
	start, keyEnd := p.start(s.key), p.end(s.key)
	colonEnd, hasColon := p.afterColon(s.key)
	var opening, between string
	if s.inBlockMap() {
		opening, between = "- name: ", p.lineBreak(start)+strings.Repeat(" ", s.key.Column+1)+"value:"
	} else {
		opening, between = "{"+p.style.key("name")+": ", ", "+p.style.key("value")+":"
		if hasColon && !isSpace(rune(p.at(colonEnd))) && !isOmitted(s.node) {
			between += " "
		}
	}

	p.insert(start, opening)
	p.patch(slot{parent: s.parent, node: s.key}, item.Get("name"))
	p.replace(keyEnd, colonEnd, between)
	if content := item.Get("value"); s.node.Kind == yaml.AliasNode && !Equal(p.anchors[s.node.Alias], content) {
		p.replace(p.start(s.node), p.end(s.node), p.style.flow(content))
	} else if isOmitted(s.node) {
		p.insert(colonEnd, ` ""`)
	} else {
		p.patch(s, content)
	}

	if s.inBlockMap() {
		p.indentContinuation(s)
	} else {
		p.insert(p.entryEnd(s.key, s.node), "}")
	}
}

// indentContinuation moves the further lines of a value two columns to the right, as its key has moved.
func (p *patcher) indentContinuation(s slot) {
	last := p.lineIndex(p.entryEnd(s.key, s.node))
	if leaf := lastLeaf(s.node); isBlockScalar(leaf) {
		// Lines of spaces at the end of a block scalar can be part of its value.
		tail := leaf.Value[len(strings.TrimRightFunc(leaf.Value, isSpace)):]
		last += strings.Count(strings.TrimRight(tail, "\n"), "\n")
	}
	for _, line := range p.lines[s.key.Line:min(last+1, len(p.lines))] {
		if line.end > line.start {
			p.insert(line.start, "  ")
		}
	}
}

func (p *patcher) appendItems(list *yaml.Node, items []*Value) {
	if len(items) == 0 {
		return
	}
	added := &Value{Shape: List, Items: items}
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
