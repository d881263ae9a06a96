package configfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patchArguments turns a map into a list of names and values.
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
	p.arrangeArguments(p.seatsOf(slots(at.node)), want.items)
}

// arrangeArguments deals the items out over the seats of the entries, each with its own comments.
// A list cannot have a merge key, so its seat takes as many items as it brought.
func (p *patcher) arrangeArguments(seats []seat, items []*value) {
	own := make(map[*yaml.Node]seat, len(seats))
	var merge seat
	for _, at := range seats {
		if isMergeKey(at.key) {
			merge = at
		} else {
			own[at.key] = at
		}
	}
	// In the new order, so that an alias which comes to stand before its anchor is replaced with its value.
	pieces, inherited := make([]piece, len(items)), 0
	for i, item := range items {
		if at, isOwn := own[item.argument.keyNode]; isOwn {
			pieces[i] = p.cut(at, func() { p.patchArgument(at.slot, item) })
			continue
		}
		inherited++
		if inherited == 1 {
			pieces[i] = p.cut(merge, func() {
				p.replaceEntry(merge.slot, &value{shape: listShape, items: []*value{item}})
			})
		} else {
			pieces[i] = p.newPiece(merge, item)
		}
	}
	for _, at := range seats {
		count := 1
		if isMergeKey(at.key) {
			count = inherited
		}
		count = min(count, len(pieces))
		if count == 0 {
			p.remove(at.slot, nil)
			continue
		}
		p.paste(at, pieces[:count])
		pieces = pieces[count:]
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
