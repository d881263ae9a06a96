package yamledit

import "strings"

// insertion is a block of new lines.
type insertion struct {
	offset, indent int
	value          *Value
	style          style
}

// removal is an entry that goes.
type removal struct {
	slot
	leftoverComment string
}

// comments are those of one entry: whole lines above it, and the one at the end of its line.
type comments struct {
	above  []string
	beside string
}

func (p *patcher) insertBlock(offset, indent int, v *Value) {
	p.insertions = append(p.insertions, insertion{offset, indent, v, p.style})
}

// remove takes an entry out of its map. The entry is nil unless the caller itself removed it.
func (p *patcher) remove(s slot, e *Entry) {
	r := removal{slot: s}
	if e != nil && e.LeftoverComment != "" {
		r.leftoverComment = p.style.flowEntry(e) + " (" + e.LeftoverComment + ")"
	}
	p.removals = append(p.removals, r)
	p.removed[s.key] = s
}

// finishMoves writes the new blocks, with the comments of the entries that they replace, and removes those entries.
func (p *patcher) finishMoves() {
	for _, in := range p.insertions {
		var text strings.Builder
		for _, line := range in.style.block(in.value, p.carryComments) {
			text.WriteString(strings.Repeat(" ", in.indent) + line + p.lineBreak(in.offset-1))
		}
		p.insert(in.offset, text.String())
	}
	for _, r := range p.removals {
		if r.inBlockMap() {
			p.removeFromBlockMap(r)
		} else {
			p.removeFromFlowMap(r)
		}
	}
}

// carryComments returns the comments that an added entry takes over. One entry at most takes them.
func (p *patcher) carryComments(e *Entry) comments {
	if e.Origin == nil {
		return comments{}
	}
	s, removed := p.removed[e.Origin.keyNode]
	if !removed || !s.inBlockMap() || p.carried[s.key] {
		return comments{}
	}
	p.carried[s.key] = true
	var c comments
	for _, line := range p.lines[p.firstLineOf(s) : s.key.Line-1] {
		c.above = append(c.above, p.content(line))
	}
	within := p.commentsWithin(s)
	for i, comment := range within {
		if i == len(within)-1 && isSpace(rune(comment[0])) {
			c.beside = comment
		} else {
			c.above = append(c.above, strings.TrimLeft(comment, " \t"))
		}
	}
	return c
}

// firstLineOf is the index of the first line of an entry, counting the comments above it.
func (p *patcher) firstLineOf(s slot) int {
	floor := 0
	if s.previous != nil {
		floor = p.end(s.previous)
	}
	return p.commentsAbove(s.key, floor)
}

// commentsWithin returns the comments between a key and its value, and after the value.
// One that shares its line with YAML starts with the blanks before it.
func (p *patcher) commentsWithin(s slot) []string {
	var found []string
	offset, _ := p.afterColon(s.key)
	if !isOmitted(s.node) {
		for start := p.start(s.node); p.lineAt(offset).next <= start; offset = p.lineAt(offset).next {
			if line := p.lineAt(offset); offset == line.start {
				offset += line.indent
			}
			if comment := p.commentAfter(offset); comment != "" {
				found = append(found, comment)
			}
		}
		offset = p.end(s.node)
	}
	if isBlockScalar(s.node) {
		offset = len(p.text) - len(strings.TrimLeft(p.text[p.contentStart(s.node):], "|>+-123456789"))
	}
	if comment := p.commentAfter(offset); comment != "" {
		found = append(found, comment)
	}
	return found
}

// removeFromBlockMap removes an entry's lines. Comments that went nowhere else stay.
func (p *patcher) removeFromBlockMap(r removal) {
	start, end := p.start(r.key), p.entryEnd(r.key, r.node)
	first, last := p.lineAt(start), p.lineAt(end)
	var remains []string
	if r.leftoverComment != "" {
		remains = append(remains, "# "+r.leftoverComment)
	}
	if p.carried[r.key] {
		first = p.lines[p.firstLineOf(r.slot)]
	} else {
		for _, comment := range p.commentsWithin(r.slot) {
			remains = append(remains, strings.TrimLeft(comment, " \t"))
		}
	}
	if len(remains) == 0 && p.startsLine(start) {
		p.replace(first.start, last.next, "")
		return
	}
	indent := strings.Repeat(" ", r.key.Column-1)
	if p.carried[r.key] && p.startsLine(start) {
		start = first.start + first.indent
	}
	p.replace(start, last.end, strings.Join(remains, p.lineBreak(start)+indent))
}

// removeFromFlowMap removes an entry and its comma, and its lines if nothing else is on them.
func (p *patcher) removeFromFlowMap(r removal) {
	start, end := p.start(r.key), p.entryEnd(r.key, r.node)
	if comma := p.commaAfter(r.slot); comma == p.skipBlanks(end) {
		end = p.skipBlanks(comma + 1)
	} else if comma >= 0 {
		p.replace(comma, comma+1, "")
	}
	switch last := p.lineAt(end); {
	case p.startsLine(start) && p.skipBlanks(end) == last.end:
		start, end = p.lineAt(start).start, last.next
	case p.at(end) == '#' && !isSpace(rune(p.at(start-1))):
		end = p.backOverBlanks(end)
	}
	p.replace(start, end, "")
}
