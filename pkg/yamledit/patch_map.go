package yamledit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func slots(node *yaml.Node) []slot {
	var all []slot
	var previous *yaml.Node
	for key, value := range pairs(node) {
		all = append(all, slot{parent: node, key: key, node: value, previous: previous})
		previous = value
	}
	return all
}

func (p *patcher) patchMap(at slot, want *Value) {
	own := slots(at.node)
	wanted, inherited, added := sortByOrigin(own, want.Entries)
	removed := map[*yaml.Node]*Entry{}
	for _, e := range want.removed {
		removed[e.keyNode] = e
	}

	var kept []slot
	for _, s := range own {
		p.patchKey(s)
		switch e := wanted[s.key]; {
		case e != nil:
			p.patch(s, e.Value)
		case isMergeKey(s.key) && p.mergeGives(s.node, wanted, inherited):
		case isMergeKey(s.key) && len(inherited) > 0:
			p.replaceEntry(s, NewMap(inherited...))
		default:
			p.remove(s, removed[s.key])
			continue
		}
		kept = append(kept, s)
	}

	switch {
	case isFlow(at.node):
		p.finishFlowMap(at.node, own, kept, added)
	case len(kept)+len(added) == 0 && p.extent == Partial:
		want.Shape = Null
	case len(kept)+len(added) == 0:
		p.insert(p.beforeBlock(at), " {}")
	case len(added) > 0:
		p.addToBlockMap(own, added)
	}
}

// sortByOrigin tells the entries written in a map, by key node, from those merged into it and those added.
func sortByOrigin(own []slot, entries []*Entry) (written map[*yaml.Node]*Entry, inherited, added []*Entry) {
	written = make(map[*yaml.Node]*Entry, len(own))
	for _, s := range own {
		written[s.key] = nil
	}
	for _, e := range entries {
		switch _, isOwn := written[e.keyNode]; {
		case isOwn:
			written[e.keyNode] = e
		case e.keyNode != nil:
			inherited = append(inherited, e)
		default:
			added = append(added, e)
		}
	}
	return written, inherited, added
}

// patchKey notes the anchor on a key.
func (p *patcher) patchKey(s slot) {
	if s.key.Anchor != "" {
		p.anchors[s.key] = &Value{Shape: scalarShape(s.key), Text: s.key.Value}
	}
}

// mergeGives reports whether a merge key will still bring exactly the inherited entries.
func (p *patcher) mergeGives(merged *yaml.Node, own map[*yaml.Node]*Entry, inherited []*Entry) bool {
	taken := map[string]bool{}
	for _, e := range own {
		if e != nil {
			taken[e.Key] = true
		}
	}
	sources := []*yaml.Node{merged}
	if merged.Kind == yaml.SequenceNode {
		sources = merged.Content
	}
	given := NewMap()
	for _, source := range sources {
		meaning := p.anchors[source.Alias]
		if !meaning.Is(Map) {
			return false
		}
		for _, e := range meaning.Entries {
			if !taken[e.Key] {
				taken[e.Key] = true
				given.Entries = append(given.Entries, e)
			}
		}
	}
	return Equal(given, NewMap(inherited...))
}

// replaceEntry writes the entries of a map, or the items of a list, in place of one entry.
func (p *patcher) replaceEntry(s slot, with *Value) {
	start, end := p.start(s.key), p.entryEnd(s.key, s.node)
	if !s.inBlockMap() {
		text := p.style.flow(with)
		p.replace(start, end, text[1:len(text)-1])
		return
	}
	indent := strings.Repeat(" ", s.key.Column-1)
	lines := p.style.block(with, func(*Entry) comments { return comments{} })
	p.replace(start, end, strings.Join(lines, p.lineBreak(start)+indent))
}

// beforeBlock is the offset at which "{}" or "[]" can stand in for a block collection.
func (p *patcher) beforeBlock(at slot) int {
	if at.key == nil || at.node.Anchor != "" || at.node.Style&yaml.TaggedStyle != 0 {
		return p.afterProperties(at.node)
	}
	offset, _ := p.afterColon(at.key)
	return offset
}

func (p *patcher) addToBlockMap(own []slot, added []*Entry) {
	indent := own[0].key.Column - 1
	for _, e := range added {
		i := slices.IndexFunc(own, func(s slot) bool { return e.After != "" && s.key.Value == e.After })
		if i < 0 {
			i = len(own) - 1
		}
		// The blank lines and the break after a block scalar are part of its value.
		for i >= 0 && isBlockScalar(lastLeaf(own[i].node)) {
			i--
		}
		if i < 0 {
			p.insertBlock(p.lineAt(p.start(own[0].key)).start, indent, NewMap(e))
			continue
		}
		last := p.lineIndex(p.entryEnd(own[i].key, own[i].node))
		// Comments indented below the entry belong to it.
		for last+1 < len(p.lines) && p.lines[last+1].indent > indent &&
			strings.HasPrefix(p.content(p.lines[last+1]), "#") {
			last++
		}
		p.insertBlock(p.lines[last].next, indent, NewMap(e))
	}
}

// finishFlowMap adds entries after the last one that stays, and leaves no comma that was not trailing before.
func (p *patcher) finishFlowMap(node *yaml.Node, own, kept []slot, added []*Entry) {
	texts := make([]string, len(added))
	for i, e := range added {
		texts[i] = p.style.flowEntry(e)
	}
	if len(kept) == 0 {
		p.insert(p.contentStart(node)+1, strings.Join(texts, ", "))
		return
	}
	last := kept[len(kept)-1]
	start, end := p.start(last.key), p.entryEnd(last.key, last.node)
	if final := own[len(own)-1]; final != last && p.commaAfter(final) < 0 {
		comma := p.commaAfter(last)
		blanks := p.skipBlanks(comma + 1)
		if p.at(blanks) == '#' {
			blanks = comma + 1
		}
		p.replace(comma, blanks, "")
	}
	separator := ", "
	if p.startsLine(start) {
		separator = "," + p.lineBreak(start) + p.indentation(p.lineAt(start))
	}
	for _, text := range texts {
		if p.commentAfter(max(end, p.commaAfter(last)+1)) != "" {
			p.insert(start, text+separator) // The comment stays with its entry.
		} else {
			p.insert(end, separator+text)
		}
	}
}

// commaAfter is the offset of the comma after an entry of a flow map, or -1.
func (p *patcher) commaAfter(s slot) int {
	if next := p.nextToken(p.entryEnd(s.key, s.node)); p.at(next) == ',' {
		return next
	}
	return -1
}
