package main

import (
	"regexp"
	"strings"
)

// testName is a package's directory under test/, a space, and a test or subtest as `go test` prints it.
type testName string

func (n testName) parent() (testName, bool) {
	dir, test, _ := strings.Cut(string(n), " ")
	slash := strings.LastIndex(test, "/")
	if slash < 0 {
		return "", false
	}
	return testName(dir + " " + test[:slash]), true
}

// top returns the top-level test, and how many levels under it this one is.
func (n testName) top() (top testName, depth int) {
	for parent, ok := n.parent(); ok; parent, ok = n.parent() {
		n, depth = parent, depth+1
	}
	return n, depth
}

type outcome string

const (
	passed        outcome = "passed"
	failed        outcome = "failed"
	skipped       outcome = "skipped"
	partlySkipped outcome = "partly skipped"
)

var (
	startLine   = regexp.MustCompile(`^=== RUN +(Test\S+)`)
	verdictLine = regexp.MustCompile(`^\s*--- (PASS|FAIL|SKIP): (Test\S+) \(`)
	packageLine = regexp.MustCompile(`^(?:ok  |FAIL)\tgithub\.com/cpjoin/cpjoin/(?:test/)?(\S+)`)
	verdicts    = map[string]outcome{"PASS": passed, "FAIL": failed, "SKIP": skipped}
)

// parseLog reads the output of `go test -v`. A package is named after its tests, so an unfinished one is lost.
func parseLog(log string) map[testName]outcome {
	found := map[testName]outcome{}
	tests, running := map[string]outcome{}, ""
	for line := range strings.Lines(log) {
		if match := startLine.FindStringSubmatch(line); match != nil {
			running = match[1]
		} else if match := verdictLine.FindStringSubmatch(line); match != nil {
			tests[match[2]] = verdicts[match[1]]
		} else if strings.HasPrefix(line, "signal: interrupt") {
			running = "" // it was stopped, and has not failed
		} else if match := packageLine.FindStringSubmatch(line); match != nil {
			// A timeout or a crash leaves the test that it struck without a verdict.
			if running != "" && tests[running] == "" {
				tests[running] = failed
			}
			for test, verdict := range tests {
				found[testName(match[1]+" "+test)] = verdict
			}
			tests, running = map[string]outcome{}, ""
		}
	}
	tellParents(found)
	return found
}

// tellParents passes failures and skips upwards. Go passes a test whose subtests were all skipped.
func tellParents(found map[testName]outcome) {
	for name, verdict := range found {
		for parent, ok := name.parent(); ok; parent, ok = parent.parent() {
			if verdict == failed {
				found[parent] = failed
			} else if verdict == skipped && found[parent] == passed {
				found[parent] = partlySkipped
			}
		}
	}
}

// subtestDepth returns how many levels of subtests a pattern of `go test -run` picks among.
func subtestDepth(pattern string) (deepest int) {
	var depth, brackets int
	for _, c := range pattern {
		switch {
		case c == '(' || c == '[':
			brackets++
		case c == ')' || c == ']':
			brackets--
		case c == '|' && brackets == 0:
			depth = 0
		case c == '/' && brackets == 0:
			depth++
			deepest = max(deepest, depth)
		}
	}
	return deepest
}
