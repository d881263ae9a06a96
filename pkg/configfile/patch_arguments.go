package configfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patchArguments turns a map into a list of names and values, which has an item for each entry, in their order.
func (p *patcher) patchArguments(at slot, want *value) {
	start := p.start(at.node)
	if i := strings.Index(p.text[start:p.afterProperties(at.node)], "!!map"); i >= 0 {
		p.replace(start+i, start+i+len("!!map"), "!!seq")
	}
	if isFlow(at.node) {
		open, end := p.contentStart(at.node), p.end(at.node)
		p.replace(open, open+1, "[")
		p.replace(end-1, end, "]")
	} else if len(want.items) == 0 {
		p.insert(p.beforeBlock(at), " []")
	}

	own, rest := slots(at.node), want.items
	for _, s := range own {
		if !isMergeKey(s.key) {
			p.patchArgument(s, rest[0])
			rest = rest[1:]
			continue
		}
		// A list cannot have a merge key, so the items that it brought are written out.
		inherited := len(want.items) - len(own) + 1
		if inherited == 0 {
			p.remove(s, nil)
		} else {
			p.replaceEntry(s, &value{shape: listShape, items: rest[:inherited]})
		}
		rest = rest[inherited:]
	}
}

func (p *patcher) patchArgument(s slot, item *value) {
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
	p.patch(slot{parent: s.parent, node: s.key}, item.get("name"))
	p.replace(keyEnd, colonEnd, between)
	if argument := item.get("value"); s.node.Kind == yaml.AliasNode && !equal(p.anchors[s.node.Alias], argument) {
		p.replace(p.start(s.node), p.end(s.node), p.style.flow(argument))
	} else if isOmitted(s.node) {
		p.insert(colonEnd, ` ""`)
	} else {
		p.patch(s, argument)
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
