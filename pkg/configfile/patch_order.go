package configfile

import (
	"slices"
	"strings"
)

// piece is the text of one list item, ready to stand in the place of any entry of its map.
// In a block map it is whole lines, comments included; in a flow map the comments are apart.
type piece struct {
	text string
	comments
}

// seat is where an entry is written, with its comments.
type seat struct {
	slot
	// start and end span the entry and the comments above it. In a block map they span whole lines.
	start, end int
	// from is where the piece's text begins.
	from int
	comments
	// besideAt is where a flow entry's comment is or would be: after its comma.
	besideAt int
}

func (p *patcher) seatsOf(own []slot) []seat {
	var seats []seat
	floor := 0
	for _, s := range own {
		at := p.flowSeat
		if s.inBlockMap() {
			at = p.blockSeat
		}
		seats = append(seats, at(s, floor))
		floor = seats[len(seats)-1].end
	}
	return seats
}

func (p *patcher) isComment(line int) bool { return strings.HasPrefix(p.content(p.lines[line]), "#") }

// blockSeat gives an entry the comments directly above it, and those indented below it.
func (p *patcher) blockSeat(s slot, floor int) seat {
	first, last, indent := s.key.Line-1, p.lineIndex(p.entryEnd(s.key, s.node)), s.key.Column-1
	for first > 0 && p.lines[first-1].start >= floor && p.isComment(first-1) && p.lines[first-1].indent <= indent {
		first--
	}
	if leaf := lastLeaf(s.node); isBlockScalar(leaf) {
		// Blank lines at the end of a block scalar can be part of its value.
		tail := leaf.Value[len(strings.TrimRightFunc(leaf.Value, isSpace)):]
		last = min(last+strings.Count(strings.TrimSuffix(tail, "\n"), "\n"), len(p.lines)-1)
	}
	for last+1 < len(p.lines) && p.isComment(last+1) && p.lines[last+1].indent > indent {
		last++
	}
	return seat{slot: s, start: p.lines[first].start, from: p.lines[first].start, end: p.lines[last].next}
}

func (p *patcher) flowSeat(s slot, floor int) seat {
	at := seat{slot: s, start: p.start(s.key), from: p.start(s.key), end: p.entryEnd(s.key, s.node)}
	for _, line := range slices.Backward(p.lines[p.commentsAbove(s.key, floor) : s.key.Line-1]) {
		at.start, at.above = line.start+line.indent, append(at.above, p.content(line))
	}
	slices.Reverse(at.above)
	at.besideAt = at.end
	if p.at(p.skipBlanks(at.end)) == ',' {
		at.besideAt = p.skipBlanks(at.end) + 1
	}
	at.beside = p.commentAfter(at.besideAt)
	return at
}

// cut returns an entry as the given edits leave it, instead of making them where it stands.
func (p *patcher) cut(at seat, patch func()) piece {
	mark := len(p.edits)
	patch()
	edits := slices.Clone(p.edits[mark:])
	for i := range edits {
		edits[i].start, edits[i].end = edits[i].start-at.from, edits[i].end-at.from
	}
	// If they do not apply the entry comes out empty, and the result is refused.
	text, _ := applyEdits(p.text[at.from:at.end], edits)
	p.edits = p.edits[:mark]
	return piece{text, at.comments}
}

// newPiece writes an item that has no entry of its own.
func (p *patcher) newPiece(at seat, item *value) piece {
	if !at.inBlockMap() {
		return piece{text: p.style.flow(item)}
	}
	var text strings.Builder
	for _, line := range p.style.block(&value{shape: listShape, items: []*value{item}}, func(*entry) comments {
		return comments{}
	}) {
		text.WriteString(strings.Repeat(" ", at.key.Column-1) + line + p.lineBreak(at.start))
	}
	return piece{text: text.String()}
}

// paste writes pieces in a seat.
func (p *patcher) paste(at seat, pieces []piece) {
	var text strings.Builder
	if at.inBlockMap() {
		for _, piece := range pieces {
			text.WriteString(piece.text)
		}
		p.replace(at.start, at.end, text.String())
		return
	}

	// A comment ends its line, so one that comes among entries on one line breaks that line.
	newLine := func() string { return p.lineBreak(at.from) + strings.Repeat(" ", at.key.Column-1) }
	startsLine, beside := p.startsLine(at.start), ""
	for i, piece := range pieces {
		if i > 0 && beside != "" {
			text.WriteString("," + beside + newLine())
		} else if i > 0 {
			text.WriteString(", ")
		}
		if len(piece.above) > 0 && !startsLine {
			text.WriteString(newLine())
		}
		for _, comment := range piece.above {
			text.WriteString(comment + newLine())
		}
		text.WriteString(piece.text)
		beside = piece.beside
		if strings.HasPrefix(beside, "#") {
			beside = " " + beside
		}
		startsLine = beside != ""
	}
	p.replace(at.start, at.end, text.String())
	end := at.besideAt + len(at.beside)
	if beside != "" && p.skipBlanks(end) != p.lineAt(end).end {
		beside, end = beside+newLine(), p.skipBlanks(end)
	} else if beside != "" {
		end = p.skipBlanks(end)
	}
	p.replace(at.besideAt, end, beside)
}
