package configfile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"
)

// untouchable matches the lines that no rule has a reason to edit.
var untouchable = regexp.MustCompile(
	`(?m)^ *"?(kind|nodeRegistration|taints|etcd|local|tlsBootstrapToken)"? ?:[^{},\n]*\n`)

// The result is read by kubeadm's own YAML reader, and compared with what the generator meant.
func TestGeneratedFiles(t *testing.T) {
	for seed := range uint64(2000) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		input := g.file()
		output := string(mustMigrate(t, input).Output)
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d: %s\ninput:\n%s\noutput:\n%s", seed, fmt.Sprintf(format, args...), input, output)
		}

		var got []jsonMap
		for text := range strings.SplitSeq(output, "---\n") {
			var document jsonMap
			if err := kubeyaml.UnmarshalStrict([]byte(text), &document); err != nil {
				fail("%v", err)
			}
			got = append(got, document)
		}
		if diff := cmp.Diff(g.want, got); diff != "" {
			fail("meaning (-want +got):\n%s", diff)
		}
		for _, comment := range g.comments {
			if n := strings.Count(output, comment); n != 1 {
				fail("comment %q appears %d times", comment, n)
			}
		}
		for _, line := range untouchable.FindAllString(input, -1) {
			// The last entry of a flow map may gain a comma.
			if !strings.Contains(output, line) && !strings.Contains(output, strings.TrimSuffix(line, "\n")+",") {
				fail("line %q changed", line)
			}
		}
		if mustMigrate(t, output).Changed {
			fail("a second run changed the file")
		}
	}
}

func FuzzMigrate(f *testing.F) {
	for _, e := range examples(f) {
		f.Add([]byte(e.in))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := Migrate("in.yaml", input)
		if err != nil {
			if refusal := (*Error)(nil); !errors.As(err, &refusal) || first.Output != nil {
				t.Fatalf("got output %q with error %v", first.Output, err)
			}
			return
		}
		if first.Changed == (string(first.Output) == string(input)) {
			t.Fatalf("Changed = %v for output %q", first.Changed, first.Output)
		}
		if second, err := Migrate("in.yaml", first.Output); err != nil || second.Changed {
			t.Fatalf("a second run gave %q and error %v, from %q", second.Output, err, first.Output)
		}
	})
}
