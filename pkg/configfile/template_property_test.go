package configfile

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	gotemplate "text/template"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"
)

// conditions is how many a generated template tests. It is rendered for each of their combinations.
const conditions = 3

// dialect is how a template language spells things. %s stands for a variable's name.
type dialect struct{ value, ifTrue, ifFalse, otherwise, endIf, loop, endLoop string }

var dialects = map[string]dialect{
	"Go": {
		"{{ $%s }}", "{{- if $%s }}", "{{- if not $%s }}", "{{- else }}", "{{- end }}",
		"{{- range $item := $items }}", "{{- end }}",
	},
	"Jinja": {
		"{{ %s }}", "{% if %s %}", "{% if not %s %}", "{% else %}", "{% endif %}",
		"{% for item in items %}", "{% endfor %}",
	},
	"ERB": {
		"<%= @%s %>", "<% if @%s -%>", "<% unless @%s -%>", "<% else -%>", "<% end -%>",
		"<% @items.each do |item| -%>", "<% end -%>",
	},
	"Terraform": {
		"${%s}", "%{ if %s ~}", "%{ if !%s ~}", "%{ else ~}", "%{ endif ~}", "%{ for item in items ~}", "%{ endfor ~}",
	},
	"in comments": {
		"{{ %s }}", "# {% if %s %}", "# {% if not %s %}", "# {% else %}", "# {% endif %}",
		"# {% for item in items %}", "# {% endfor %}",
	},
	"ytt": {"(@= %s @)", "#@ if %s:", "#@ if not %s:", "#@ else:", "#@ end", "#@ for item in items:", "#@ end"},
	// These have no conditions.
	"variable": {value: "$%s"}, "braces": {value: "${%s}"}, "command": {value: `$(echo "$%s")`},
}

func spell(pattern, name string) string { return strings.Replace(pattern, "%s", name, 1) }

var oneLineCondition = regexp.MustCompile(`(?s)\{% if c0 %\}([^\n].*?)\{% endif %\}`)

// render translates a template into Go's language, tag for tag, and executes that.
func (d dialect) render(t *testing.T, text string, on int) string {
	to := dialects["Go"]
	text = oneLineCondition.ReplaceAllString(text, "{{ if $$c0 }}$1{{ end }}")
	pairs := []string{d.otherwise, to.otherwise, d.endIf, to.endIf, d.loop, to.loop, d.endLoop, to.endLoop}
	if d.ifTrue == "" {
		pairs = nil
	}
	variables := `{{ $wait := "7m" }}{{ $word := "w" }}{{ $items := . }}`
	for i := range conditions {
		name := fmt.Sprint("c", i)
		variables += fmt.Sprintf("{{ $%s := %v }}", name, on>>i&1 == 1)
		if d.ifTrue != "" {
			pairs = append(pairs, spell(d.ifTrue, name), spell(to.ifTrue, name),
				spell(d.ifFalse, name), spell(to.ifFalse, name))
		}
	}
	for _, name := range []string{"wait", "word", "item"} {
		pairs = append(pairs, spell(d.value, name), spell(to.value, name))
	}
	parsed, err := gotemplate.New("").Parse(variables + strings.NewReplacer(pairs...).Replace(text))
	var rendered strings.Builder
	if err == nil {
		err = parsed.Execute(&rendered, []string{"q", "p"}[:on%3])
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return rendered.String()
}

// templateWriter writes a random v1beta3 template that is valid on every branch.
type templateWriter struct {
	generator
	dialect
	names int
}

func (w *templateWriter) control(pattern, name string) string {
	return pick(&w.generator, "", "", "  ", "      ") + spell(pattern, name) + "\n"
}

// maybe puts text in a condition, now and then. Both functions may write the same key.
func (w *templateWriter) maybe(text, other func() string) string {
	name := fmt.Sprint("c", w.IntN(conditions))
	if w.ifTrue == "" || w.chance() {
		return text()
	}
	written := w.control(w.ifTrue, name) + text()
	switch w.IntN(3) {
	case 0:
		written += w.control(w.otherwise, "") + other()
	case 1:
		written += w.control(w.endIf, "") + w.control(w.ifFalse, name) + other()
	}
	return written + w.control(w.endIf, "")
}

func (w *templateWriter) entries(indent string, depth int) (text string) {
	for range w.IntN(3) + 1 {
		w.names++
		name, word := fmt.Sprint("flag-", 99-w.names), spell(w.value, "word")
		entry := func() string {
			return indent + name + ": " + pick(&w.generator, "a", "2", word, `"x `+word+`"`, word+":1",
				">-\n"+indent+w.step+"a "+word) + "\n"
		}
		more := func() string { return w.entries(indent, depth+1) }
		switch choice := w.IntN(6); {
		case choice == 0 && depth < 2:
			text += w.maybe(more, more)
		case choice == 1 && w.loop != "":
			item := spell(w.value, "item")
			text += w.control(w.loop, "") + indent + item + "-" + name + ": " + item + "\n" + w.control(w.endLoop, "")
		case choice == 3 && strings.HasPrefix(w.ifTrue, "{%"):
			// The comment ends a folded value above, which would take in the blanks that a false condition leaves.
			text += indent + w.comment() + "\n" + indent + spell(w.ifTrue, "c0") + name + ": " + word + w.endIf + "\n"
		case choice == 2:
			text += indent + w.comment() + "\n" + entry()
		default:
			text += w.maybe(entry, entry)
		}
	}
	return text
}

func (w *templateWriter) argumentsOf(key string) string {
	write := func() string { return w.step + key + ":\n" + w.entries(w.step+w.step, 0) }
	return w.maybe(write, write)
}

func (w *templateWriter) file() string {
	w.step = pick(&w.generator, " ", "  ", "    ")
	timeout := func(key string) string {
		return pick(&w.generator, "", w.step+key+": 9m\n", w.step+key+": "+spell(w.value, "wait")+"\n")
	}
	names := func() string { return w.step + "certSANs: [a, " + spell(w.value, "word") + "]\n" }
	scheduler := func() string { return "scheduler:\n" + w.argumentsOf("extraArgs") }
	documents := []string{
		oldCluster + "apiServer:\n" + timeout("timeoutForControlPlane") + w.maybe(names, names) +
			w.argumentsOf("extraArgs") + w.maybe(scheduler, scheduler),
		oldJoin + "discovery:\n" + timeout("timeout") + "nodeRegistration:\n" + w.argumentsOf("kubeletExtraArgs"),
	}
	w.Shuffle(2, func(i, j int) { documents[i], documents[j] = documents[j], documents[i] })
	return strings.Join(documents, "---\n")
}

// host is a file that holds a document between its head and its tail, with a margin.
type host struct{ head, margin, tail string }

var hosts = []host{
	{},
	{"#cloud-config\nwrite_files:\n- content: |\n", "    ", "  path: /root/kubeadm.yaml\n"},
	{"a:\n b: |-\n", "  ", "c: d\n"},
	{"#!/bin/sh\ncat >f <<EOF\n", "", "EOF\nkubeadm init --config f\n"},
	{"if true; then\n\tcat <<-EOF\n", "\t\t", "\tEOF\nfi\n"},
	{"runcmd:\n- |\n  tee f <<'EOF'\n", "  ", "  EOF\n"},
}

var lineStart = regexp.MustCompile(`(?m)^(.)`)

func (h host) wrap(text string) string {
	return h.head + lineStart.ReplaceAllString(text, h.margin+"$1") + h.tail
}

func (h host) unwrap(t *testing.T, text string) string {
	body, hasHead := strings.CutPrefix(text, h.head)
	body, hasTail := strings.CutSuffix(body, h.tail)
	body = strings.ReplaceAll("\n"+body, "\n"+h.margin, "\n")[1:]
	if !hasHead || !hasTail || h.wrap(body) != text {
		t.Fatalf("the host or its margin changed:\n%s", text)
	}
	return body
}

// meaning is what kubeadm's reader makes of a stream. To kubeadm an empty map is the same as none.
func meaning(t *testing.T, stream string) (documents []jsonMap) {
	for text := range strings.SplitSeq(stream, "---\n") {
		var document jsonMap
		if err := kubeyaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, ": {}", ":")), &document); err != nil {
			t.Fatalf("%v\n%s", err, stream)
		}
		documents = append(documents, document)
	}
	return documents
}

func TestRenderingAndMigratingCommute(t *testing.T) {
	for name, d := range dialects {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(12) {
				random := rand.New(rand.NewPCG(seed, uint64(len(name))))
				w := templateWriter{generator: generator{Rand: random}, dialect: d}
				source, h := w.file(), hosts[int(seed)%len(hosts)]
				output := string(mustMigrate(t, h.wrap(source)).Output)
				migrated := h.unwrap(t, output)
				for on := range 1 << conditions {
					want := meaning(t, string(mustMigrate(t, d.render(t, source, on)).Output))
					if diff := cmp.Diff(want, meaning(t, d.render(t, migrated, on))); diff != "" {
						t.Fatalf("seed %d, conditions %03b (-rendered first +migrated first):\n%s\n%s",
							seed, on, diff, output)
					}
					if d.ifTrue == "" {
						break
					}
				}
				if mustMigrate(t, output).Changed {
					t.Fatalf("seed %d: a second run changed\n%s", seed, output)
				}
				windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
				if got := string(mustMigrate(t, windows(h.wrap(source))).Output); got != windows(output) {
					t.Fatalf("seed %d: saved on Windows, it gives\n%s", seed, got)
				}
			}
		})
	}
}
