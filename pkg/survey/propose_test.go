package survey

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestPropose(t *testing.T) {
	// Each letter is a phase: it passes, blocks, finds what the user has waived, has seen enough, or fails.
	for _, test := range []struct {
		phases, reviews, ran string
		planned              bool
	}{
		{"pw", "pp", "pwpp", true},
		{"pbp", "p", "pb", false},
		{"p", "bp", "pbp", false},
		{"p", "bep", "pbe", false},
		{"p", "ep", "pe", true},
		{"pfp", "p", "pf", false},
	} {
		waivers, _ := check.ParseWaivers([]string{string(check.CPUs)})
		s := &Survey{Session: &operation.Session{Waivers: waivers}}
		ran, closed := "", 0
		s.OnClose(func(context.Context) { closed++ })
		phasesOf := func(letters string) (phases []Phase) {
			for _, letter := range letters {
				phases = append(phases, func(context.Context) error {
					ran += string(letter)
					s.Report(map[rune]check.Findings{
						'b': check.Memory.Block("", "", ""), 'w': check.CPUs.Block("", "", ""),
					}[letter])
					return map[rune]error{'e': ErrEnough, 'f': errors.New("failed")}[letter]
				})
			}
			return phases
		}
		proposal, err := s.Propose(t.Context(), Verb{
			Phases: phasesOf(test.phases), Reviews: phasesOf(test.reviews), Describe: func(*operation.Proposal) {},
			Plan: func() operation.Plan { return operation.Plan{{}} },
		})
		planned := err == nil && proposal.Plan != nil
		if err == nil {
			proposal.Close()
		}
		if ran != test.ran || planned != test.planned || closed != 1 || (err != nil) != strings.Contains(ran, "f") {
			t.Errorf("%+v: ran %q, planned %t, closed %d times, %v", test, ran, planned, closed, err)
		}
	}
}
