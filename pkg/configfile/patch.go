package configfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patcher collects the edits that make parsed nodes mean the wanted values. It knows YAML, not kubeadm.
type patcher struct {
	*source
	edits []edit
	// anchors holds what each anchored node will mean. An alias stays only if that is what it should mean.
	anchors map[*yaml.Node]*value
	// removed holds the place of each entry that goes, by key node.
	removed map[*yaml.Node]slot
	// insertions and removals are the entries to add and to drop.
	// They wait until every document is seen, because comments move between documents.
	insertions []insertion
	removals   []removal
	// carried marks the keys whose comments were written again elsewhere.
	carried map[*yaml.Node]bool
	style   style
}

// slot is the place of a node in its parent.
type slot struct {
	parent, key, node *yaml.Node
	// previous is the value before this entry, if any.
	previous *yaml.Node
}

func (s slot) inBlockMap() bool { return s.key != nil && !isFlow(s.parent) }

func newPatcher(text string) *patcher {
	return &patcher{
		source:  newSource(text),
		anchors: map[*yaml.Node]*value{},
		removed: map[*yaml.Node]slot{},
		carried: map[*yaml.Node]bool{},
	}
}

func (p *patcher) replace(start, end int, text string) {
	p.edits = append(p.edits, edit{start, end, text})
}

func (p *patcher) insert(offset int, text string) { p.replace(offset, offset, text) }

func (p *patcher) patchDocument(node *yaml.Node, want *value) {
	p.style = styleOf(node.Content[0])
	p.patch(slot{parent: node, node: node.Content[0]}, want)
}

func (p *patcher) patch(at slot, want *value) {
	switch node := at.node; {
	case node.Kind == yaml.AliasNode:
		if !equal(p.anchors[node.Alias], want) {
			p.replaceValue(at, want)
		}
	case node.Kind == yaml.ScalarNode:
		p.patchScalar(at, want)
	case want.isScalar():
		p.replaceValue(at, want)
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content[:min(len(node.Content), len(want.items))] {
			p.patch(slot{parent: node, node: item}, want.items[i])
		}
		p.appendItems(node, want.items[min(len(node.Content), len(want.items)):])
	case want.is(listShape):
		p.patchArguments(at, want)
	default:
		p.patchMap(at, want)
	}
	if at.node.Anchor != "" {
		p.anchors[at.node] = want
	}
}

func (p *patcher) patchScalar(at slot, want *value) {
	node := at.node
	if shape := scalarShape(node); shape == want.shape && (shape == nullShape || node.Value == want.text) {
		return
	}
	start, end := p.contentStart(node), p.end(node)
	written := p.text[start:end]
	switch {
	case !want.is(stringShape) || scalarShape(node) != stringShape:
		p.replaceValue(at, want)
	case node.Style&yaml.LiteralStyle != 0:
		p.patchLiteral(node, want.text)
	case isWord(want.text) && isQuoted(node):
		p.replace(start+1, end-1, want.text)
	case isBlockScalar(node):
		header := start + len(written) - len(strings.TrimLeft(written, ">+-123456789"))
		p.replace(start, end, p.style.scalar(want)+p.commentAfter(header))
	default:
		p.replace(start, end, p.style.scalar(want))
	}
}

// replaceValue writes a value in place of a node. The node's anchor stays, and its tag goes.
func (p *patcher) replaceValue(at slot, want *value) {
	start, end, prefix := p.start(at.node), p.end(at.node), ""
	if at.node.Anchor != "" && at.node.Style&yaml.TaggedStyle == 0 && !isEmpty(at.node) {
		start = p.contentStart(at.node)
	} else if at.node.Anchor != "" {
		prefix = "&" + at.node.Anchor + " "
	}
	if isOmitted(at.node) && at.key != nil {
		start, _ = p.afterColon(at.key)
		end, prefix = start, " "
	}
	if at.inBlockMap() && len(want.entries)+len(want.items) > 0 && at.node.Anchor == "" {
		if !p.startsLine(start) {
			start = p.backOverBlanks(start)
		}
		p.replace(start, end, "")
		p.insertBlock(p.lineAt(end).next, at.key.Column-1+p.style.indent, want)
		return
	}
	p.replace(start, end, prefix+p.style.flow(want))
}

// patchLiteral gives a "|" block another text. Lines that are in both keep their bytes.
func (p *patcher) patchLiteral(node *yaml.Node, text string) {
	first, last := p.lineIndex(p.contentStart(node))+1, p.lineIndex(p.end(node))
	before := strings.Split(node.Value, "\n")
	if last < first || last-first >= len(before) {
		p.replace(p.contentStart(node), p.end(node), quote(text))
		return
	}
	written := map[string][]string{}
	for i, line := range p.lines[first : last+1] {
		written[before[i]] = append(written[before[i]], p.text[line.start:line.next])
	}
	indent := strings.Repeat(" ", max(0, p.lines[last].indent-indentOf(before[last-first])))
	lineBreak := p.lineBreak(p.lines[last].start)

	var block strings.Builder
	after := strings.Split(text, "\n")
	trailingBlanks := len(before) - (last - first + 1)
	for _, line := range after[:max(0, len(after)-trailingBlanks)] {
		if same := written[line]; len(same) > 0 {
			block.WriteString(same[0])
			written[line] = same[1:]
		} else {
			block.WriteString(indent + line + lineBreak)
		}
	}
	p.replace(p.lines[first].start, p.lines[last].next, block.String())
}

// dropDocument removes a document and one of the separators around it.
func (p *patcher) dropDocument(documents []document, wanted []*value, i int) {
	start := p.lineAt(p.start(documents[i].node)).start
	end := p.lineAt(p.end(documents[i].root.node)).next
	if i == 0 && !strings.HasPrefix(p.text[start:], "---") && !wanted[1].dropped {
		if next := p.lineAt(p.start(documents[1].node)); p.content(next) == "---" && p.nextToken(end) == next.start {
			p.replace(next.start, next.next, "")
		}
	}
	p.replace(start, end, "")
}
