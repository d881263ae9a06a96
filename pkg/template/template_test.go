package template

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sample = `{% if a %}
k: {{ b | default({'c': '}'}) }} {# why #}
{% elif d %}
k: [$E, ${F:-$(g "h)")}]
{% endif %}
l: |
  cat >f <<-END
  	m: <%= n %>
  	END
  cat >>f <<END
  o: p
  END
`

func TestViewsShowEveryBranch(t *testing.T) {
	text, err := Read(sample)
	if err != nil {
		t.Fatal(err)
	}
	views, err := text.Whole().Views()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, v := range views {
		k := v.Wanted[0].Get("k")
		if k == nil {
			got = append(got, "none")
		} else {
			got = append(got, text.Restore(k.Flow()))
		}
	}
	want := []string{`"{{ b | default({'c': '}'}) }}"`, "none", `["$E", "${F:-$(g "h)")}"]`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("k (-want +got):\n%s", diff)
	}
}

func TestAppendedHereDocumentsAreOneBody(t *testing.T) {
	text, err := Read(sample)
	if err != nil {
		t.Fatal(err)
	}
	blocks, _ := text.Whole().Bodies()
	bodies, _ := blocks[0].Bodies()
	if len(bodies) != 1 || bodies[0].Target != "f" || len(bodies[0].Rows) != 2 || bodies[0].Rows[1].Text != "o: p" ||
		text.Restore(bodies[0].Rows[0].Text) != "m: <%= n %>" {
		t.Errorf("bodies = %+v", bodies)
	}
}

// Whatever the text, masking loses nothing, and a span whose views want nothing has no edits.
func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add("---\n\uFEFFa: cpjoinTag0x #cpjoinTag0c\r\n#@ if b:\nc: #@ d\n#@ end\n")
	f.Fuzz(func(t *testing.T, input string) {
		input += "\n"
		text, err := Read(input)
		if err != nil {
			return
		}
		if restored, _ := text.Apply(nil); restored != input {
			t.Fatalf("restored %q", restored)
		}
		for spans := []Span{text.Whole()}; len(spans) > 0; spans = spans[1:] {
			bodies, _ := spans[0].Bodies()
			spans = append(spans, bodies...)
			for _, row := range spans[0].Rows {
				if !strings.HasSuffix(row.masked, row.Text) {
					t.Fatalf("row %q is not the end of line %q", row.Text, row.masked)
				}
			}
			if views, err := spans[0].Views(); err == nil {
				if edits, err := spans[0].Rewrite(views); len(edits) > 0 || err != nil {
					t.Fatalf("got edits %v and error %v", edits, err)
				}
			}
		}
	})
}
