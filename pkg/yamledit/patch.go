package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patcher collects the edits that make parsed nodes mean the wanted values.
type patcher struct {
	*source
	edits []Edit
	// anchors holds what each anchored node will mean. An alias stays only if that is what it should mean.
	anchors map[*yaml.Node]*Value
	// removed holds the place of each entry that goes, by key node.
	removed map[*yaml.Node]slot
	// insertions and removals are the entries to add and to drop.
	// They wait until every document is seen, because comments move between documents.
	insertions []insertion
	removals   []removal
	// carried marks the keys whose comments were written again elsewhere.
	carried map[*yaml.Node]bool
	style   style
	extent  Extent
}

// slot is the place of a node in its parent.
type slot struct {
	parent, key, node *yaml.Node
	// previous is the value before this entry, if any.
	previous *yaml.Node
}

func (s slot) inBlockMap() bool { return s.key != nil && !isFlow(s.parent) }

func newPatcher(text *source) *patcher {
	return &patcher{
		source:  text,
		anchors: map[*yaml.Node]*Value{},
		removed: map[*yaml.Node]slot{},
		carried: map[*yaml.Node]bool{},
	}
}

func (p *patcher) replace(start, end int, text string) {
	p.edits = append(p.edits, Edit{start, end, text})
}

func (p *patcher) insert(offset int, text string) { p.replace(offset, offset, text) }

func (p *patcher) patchDocument(node *yaml.Node, want *Value) {
	p.style = styleOf(node.Content[0])
	if p.extent == Partial {
		p.style.indent = usualIndent
	}
	p.patch(slot{parent: node, node: node.Content[0]}, want)
}

func (p *patcher) patch(at slot, want *Value) {
	switch node := at.node; {
	case node.Kind == yaml.AliasNode:
		if !Equal(p.anchors[node.Alias], want) {
			p.replaceValue(at, want)
		}
	case node.Kind == yaml.ScalarNode:
		p.patchScalar(at, want)
	case want.IsScalar():
		p.replaceValue(at, want)
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content[:min(len(node.Content), len(want.Items))] {
			p.patch(slot{parent: node, node: item}, want.Items[i])
		}
		p.appendItems(node, want.Items[min(len(node.Content), len(want.Items)):])
	case want.Is(List):
		p.patchMapToList(at, want)
	default:
		p.patchMap(at, want)
	}
	if at.node.Anchor != "" {
		p.anchors[at.node] = want
	}
}

func (p *patcher) patchScalar(at slot, want *Value) {
	node := at.node
	if shape := scalarShape(node); shape == want.Shape && (shape == Null || node.Value == want.Text) {
		return
	}
	start, end := p.contentStart(node), p.end(node)
	written := p.text[start:end]
	switch {
	case !want.Is(String) || scalarShape(node) != String:
		p.replaceValue(at, want)
	case isWord(want.Text) && isQuoted(node):
		p.replace(start+1, end-1, want.Text)
	case isBlockScalar(node):
		header := start + len(written) - len(strings.TrimLeft(written, "|>+-123456789"))
		p.replace(start, end, p.style.scalar(want)+p.commentAfter(header))
	default:
		p.replace(start, end, p.style.scalar(want))
	}
}

// replaceValue writes a value in place of a node. The node's anchor stays, and its tag goes.
func (p *patcher) replaceValue(at slot, want *Value) {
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
	if at.inBlockMap() && len(want.Entries)+len(want.Items) > 0 && at.node.Anchor == "" {
		if !p.startsLine(start) {
			start = p.backOverBlanks(start)
		}
		p.replace(start, end, "")
		p.insertBlock(p.lineAt(end).next, at.key.Column-1+p.style.indent, want)
		return
	}
	p.replace(start, end, prefix+p.style.flow(want))
}

// dropDocument removes a document and one of the separators around it.
func (p *patcher) dropDocument(documents []document, wanted []*Value, i int) {
	start := p.lineAt(p.start(documents[i].node)).start
	end := p.lineAt(p.end(documents[i].root.node)).next
	if i == 0 && !strings.HasPrefix(p.text[start:], "---") && !wanted[1].Dropped {
		if next := p.lineAt(p.start(documents[1].node)); p.content(next) == "---" && p.nextToken(end) == next.start {
			p.replace(next.start, next.next, "")
		}
	}
	p.replace(start, end, "")
}
