package rehearse

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed pods.sh
var podsScript string

// podQuestion is one that pods.sh answers.
type podQuestion struct{ kind, first, second string }

// podAnswer holds the words of each line, by the line's key.
type podAnswer map[string][][]string

func (a podAnswer) has(key string) bool { return len(a[key]) > 0 }

// word returns a word of the first line with that key.
func (a podAnswer) word(key string, index int) string {
	if !a.has(key) || index >= len(a[key][0]) {
		return ""
	}
	return a[key][0][index]
}

// podFacts is what is known of a node. A file can name further files, so the judges ask as they go, and judge
// again once all their questions have been answered in one exec.
type podFacts struct {
	answers map[podQuestion]podAnswer
	open    []podQuestion
	// pods holds the manifests among the answers, since each component looks at all of them, in every round.
	pods map[string]*corev1.Pod
}

// ask returns the node's answer to a question. Until there is one, it notes the question and returns nil.
func (f *podFacts) ask(kind, first, second string) podAnswer {
	question := podQuestion{kind, first, second}
	if f.answers[question] == nil && !slices.Contains(f.open, question) {
		f.open = append(f.open, question)
	}
	return f.answers[question]
}

func (f *podFacts) fetch(ctx context.Context, run scriptRunner) error {
	script := host.Script{Name: "inspect-static-pods", Text: podsScript, Timeout: 2 * time.Minute}
	for _, question := range f.open {
		script.Args = append(script.Args, question.kind, question.first, question.second)
		f.answers[question] = podAnswer{}
	}
	output, err := run(ctx, script)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(output)) {
		words := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		index, err := strconv.Atoi(words[0])
		if err != nil || len(words) < 2 || index < 0 || index >= len(f.open) {
			// The line may hold a key, so it is not quoted.
			return fmt.Errorf("%s printed a line that answers no question", script.Name)
		}
		answer := f.answers[f.open[index]]
		answer[words[1]] = append(answer[words[1]], words[2:])
	}
	f.open = nil
	return nil
}

// now is the node's time, by which its components judge certificates.
func (f *podFacts) now() time.Time {
	// Until the node has told its time this is zero; the checks then run again.
	seconds, _ := strconv.ParseInt(f.ask("machine", "", "").word("time", 0), 10, 64)
	return time.Unix(seconds, 0)
}

// pod returns the manifest in an answer's word, or nil if it is none.
func (f *podFacts) pod(word string) *corev1.Pod {
	if f.pods == nil {
		f.pods = map[string]*corev1.Pod{}
	}
	if _, parsed := f.pods[word]; !parsed {
		f.pods[word], _ = staticpod.ParsePod([]byte(answerText(word)))
	}
	return f.pods[word]
}

func answerText(word string) string {
	text, _ := base64.StdEncoding.DecodeString(word) // pods.sh has encoded it
	return string(text)
}
