package main

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func committed(t *testing.T) table {
	t.Chdir("../..")
	table, err := load()
	must(t, err)
	return table
}

func TestPageIsCurrent(t *testing.T) {
	want := committed(t).page()
	if got, err := os.ReadFile(pagePath); err != nil || string(got) != want {
		t.Errorf("%s is not what the rows and results say (%v); run `make tested`", pagePath, err)
	}
}

func TestRowsAndTestsAgree(t *testing.T) {
	hasRow := map[testName]bool{}
	for _, row := range committed(t).rows {
		if top, _ := row.Test.top(); top != "" {
			hasRow[top] = true
		}
	}
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)
	must(t, fs.WalkDir(os.DirFS("test"), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile("test/" + path)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			name := testName(filepath.ToSlash(filepath.Dir(path)) + " " + match[1])
			if !hasRow[name] && (strings.HasPrefix(path, "e2e/") || strings.Contains(match[1], "Matrix")) {
				t.Errorf("%s has no row in %s", name, rowsPath)
			}
			delete(hasRow, name)
		}
		return err
	}))
	for name := range hasRow {
		t.Errorf("%s names %s, which does not exist", rowsPath, name)
	}
}

const (
	ended  = "ok  \tgithub.com/cpjoin/cpjoin/test/e2e/p\t1.0s\n"
	broken = "FAIL\tgithub.com/cpjoin/cpjoin/test/e2e/p\t1.0s\n"
)

func TestMerge(t *testing.T) {
	type outcomes = map[string]outcome
	for title, c := range map[string]struct {
		log, pattern string
		want         outcomes
	}{
		"a pass": {log: "=== RUN   TestA\n--- PASS: TestA (1s)\nPASS\n" + ended, want: outcomes{"TestA": passed}},
		"a skip": {log: "--- SKIP: TestA (0s)\n" + ended, want: outcomes{"TestA": skipped}},
		"a skipped subtest": {
			log:  "--- PASS: TestA (1s)\n    --- SKIP: TestA/x (0s)\n" + ended,
			want: outcomes{"TestA": partlySkipped},
		},
		"a namesake in another package": {
			log:  "--- FAIL: TestA (1s)\n" + strings.Replace(broken, "e2e/p", "e2e/q", 1) + ended,
			want: outcomes{},
		},
		"a log that is cut short": {log: "--- PASS: TestA (1s)\n", want: outcomes{}},
		"a test that runs itself again": {
			log:  "        --- PASS: TestA (1s)\n--- FAIL: TestA (2s)\n" + broken,
			want: outcomes{"TestA": failed},
		},
		"a timeout": {
			log: "=== RUN   TestA\n=== RUN   TestA/x\npanic: test timed out\n" + broken, want: outcomes{"TestA": failed},
		},
		"a timeout in a later subtest": {
			log:  "=== RUN   TestB\n=== RUN   TestB/x\n=== RUN   TestB/y\npanic: test timed out\n" + broken,
			want: outcomes{"TestB/y": failed},
		},
		"an interrupt": {log: "=== RUN   TestA\nsignal: interrupt\n" + broken, want: outcomes{}},
		"one subtest fails": {
			log:  "--- FAIL: TestB (1s)\n    --- PASS: TestB/x (1s)\n    --- FAIL: TestB/y (1s)\n" + broken,
			want: outcomes{"TestB/x": passed, "TestB/y": failed},
		},
		"a failure before the subtests": {
			log: "--- FAIL: TestB (1s)\n" + broken, want: outcomes{"TestB/x": failed, "TestB/y": failed},
		},
		"a failure after them": {
			log: "--- FAIL: TestB (1s)\n    --- PASS: TestB/x (1s)\n" + broken, want: outcomes{"TestB/x": failed},
		},
		"a skip before them": {
			log: "--- SKIP: TestB (0s)\n" + ended, want: outcomes{"TestB/x": skipped, "TestB/y": skipped},
		},
		"some subtests are not the whole test": {
			log:     "--- PASS: TestA (1s)\n--- PASS: TestB (1s)\n    --- PASS: TestB/x (1s)\n" + ended,
			pattern: "TestA/(v|w)|TestB/x", want: outcomes{"TestB/x": passed},
		},
		"but their failure is its own": {
			log: "--- FAIL: TestA (1s)\n" + broken, pattern: "TestA/v", want: outcomes{"TestA": failed},
		},
	} {
		t.Run(title, func(t *testing.T) {
			before, now := result{passed, revision{Commit: "before"}}, revision{Commit: "now"}
			got, want := table{rows: []row{{Why: "none"}}, results: map[testName]result{}}, map[testName]result{}
			for _, test := range []string{"TestA", "TestB/x", "TestB/y"} {
				name := testName("e2e/p " + test)
				got.rows, got.results[name], want[name] = append(got.rows, row{Test: name}), before, before
				if verdict, ok := c.want[test]; ok {
					want[name] = result{verdict, now}
				}
			}
			got.merge(parseLog(c.log), subtestDepth(c.pattern), now)
			if !maps.Equal(got.results, want) {
				t.Errorf("got %v, want %v", got.results, want)
			}
		})
	}
}

func TestBadRowsAreRefused(t *testing.T) {
	for _, catalogue := range []string{
		"[{test: p TestA, cluster: c}]",
		"[{test: p TestA, shows: s}]",
		"[{cluster: c}]",
		"[{test: p TestA, cluster: c, shows: s, why: w}]",
		"[{cluster: c, why: w, typo: t}]",
		"[{test: p TestA, cluster: c, shows: s}, {test: p TestA, cluster: c, shows: s}]",
	} {
		if _, err := parseRows([]byte(catalogue)); err == nil {
			t.Errorf("%s was accepted", catalogue)
		}
	}
}

// inRepository moves to a new repository with two rows, and returns its commit.
func inRepository(t *testing.T) string {
	t.Chdir(t.TempDir())
	// A git hook that runs the tests points these at the real one.
	for _, variable := range []string{"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"} {
		t.Setenv(variable, "")
		must(t, os.Unsetenv(variable))
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	for path, content := range map[string]string{
		rowsPath:    "[{test: e2e/p TestA, cluster: c, shows: a|b}, {cluster: arm64, why: No such machine}]",
		resultsPath: `{"format": 1}`,
		pagePath:    "",
	} {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	for _, args := range []string{"init", "add .", "-c user.name=t -c user.email=t@example.com commit -m first"} {
		_, err := git(strings.Fields(args)...)
		must(t, err)
	}
	commit, err := shortCommit("HEAD")
	must(t, err)
	return commit
}

func expectResult(t *testing.T, result, commit string) {
	t.Helper()
	want := "| `p.TestA` | c | a\\|b | " + result + " |\n| None | arm64 | No such machine | not run |\n"
	if page, err := os.ReadFile(pagePath); err != nil || !strings.HasSuffix(string(page), want) {
		t.Errorf("the page should end with\n%sand is\n%s%v", want, page, err)
	}
	stored, err := load()
	must(t, err)
	if got := stored.results["e2e/p TestA"].Commit; got != commit {
		t.Errorf("the result is stored with the commit %q, want %q", got, commit)
	}
}

func TestRecordingACommand(t *testing.T) {
	commit := inRepository(t)
	run := func(log, status string) error {
		return options{command: []string{"sh", "-c", `printf %s "$0"; exit $1`, log, status}}.run(io.Discard)
	}
	must(t, options{}.run(io.Discard))
	expectResult(t, "not run", "")

	if err := run("--- FAIL: TestA (1s)\n"+broken, "3"); exitStatus(err) != 3 {
		t.Errorf("got %v, want the command's status", err)
	}
	expectResult(t, "**failed**", commit)

	must(t, run("--- PASS: TestA (1s)\n"+ended, "0"))
	expectResult(t, "passed", commit)

	must(t, os.WriteFile("new.go", nil, 0o644))
	must(t, run("--- PASS: TestA (1s)\n"+ended, "0"))
	expectResult(t, "passed, with uncommitted changes", commit)

	must(t, run(ended, "0"))
	expectResult(t, "passed, with uncommitted changes", commit)
}

func TestRecordingASavedLog(t *testing.T) {
	commit := inRepository(t)
	must(t, os.WriteFile("saved.log", []byte("--- SKIP: TestA (0s)\n"+ended), 0o644))
	good := options{log: "saved.log", commit: "HEAD"}
	must(t, good.run(io.Discard))
	expectResult(t, "skipped", commit)

	for _, bad := range []options{
		{log: "saved.log"}, {log: "saved.log", commit: "0000000"}, {commit: "HEAD"}, {log: os.DevNull, commit: "HEAD"},
	} {
		if bad.run(io.Discard) == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
	must(t, os.WriteFile(resultsPath, []byte(`{"format": 2}`), 0o644))
	if err := good.run(io.Discard); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v, want a refusal of the format", err)
	}
}
