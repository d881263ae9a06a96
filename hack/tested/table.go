package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

const resultsFormat = 1

//go:embed preamble.md
var preamble string

// row is an entry of rows.yaml. It has a test and what that shows, or else the reason why there is none.
type row struct {
	Test    testName `yaml:"test"`
	Cluster string   `yaml:"cluster"`
	Shows   string   `yaml:"shows"`
	Why     string   `yaml:"why"`
}

type revision struct {
	Commit string `json:"commit"`
	Dirty  bool   `json:"dirty,omitempty"`
}

type result struct {
	Outcome outcome `json:"outcome"`
	revision
}

type resultsFile struct {
	Format  int                 `json:"format"`
	Results map[testName]result `json:"results"`
}

type table struct {
	rows    []row
	results map[testName]result
}

func load() (table, error) {
	catalogue, err := os.ReadFile(rowsPath)
	if err != nil {
		return table{}, fmt.Errorf("%w; run this from the repository's root", err)
	}
	rows, err := parseRows(catalogue)
	if err != nil {
		return table{}, fmt.Errorf("%s: %w", rowsPath, err)
	}
	stored, err := os.ReadFile(resultsPath)
	if err != nil {
		return table{}, err
	}
	var file resultsFile
	if err := json.Unmarshal(stored, &file); err != nil {
		return table{}, fmt.Errorf("%s: %w", resultsPath, err)
	}
	if file.Format != resultsFormat {
		return table{}, fmt.Errorf("%s has format %d, and only %d is known", resultsPath, file.Format, resultsFormat)
	}
	// A result goes when its row does.
	t := table{rows, map[testName]result{}}
	for _, row := range rows {
		if result, ok := file.Results[row.Test]; ok {
			t.results[row.Test] = result
		}
	}
	return t, nil
}

func parseRows(catalogue []byte) (rows []row, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(catalogue))
	decoder.KnownFields(true)
	if err := decoder.Decode(&rows); err != nil {
		return nil, err
	}
	seen := map[testName]bool{}
	for _, row := range rows {
		hasTest := row.Test != ""
		if row.Cluster == "" || hasTest != (row.Shows != "") || hasTest == (row.Why != "") {
			return nil, fmt.Errorf("%+v needs a cluster, and either test and shows, or why", row)
		}
		if hasTest && seen[row.Test] {
			return nil, fmt.Errorf("%s has two rows", row.Test)
		}
		seen[row.Test] = true
	}
	return rows, nil
}

// merge replaces the results of the rows that a run speaks of, and returns their names.
// A test above that depth of subtests ran only in part, so only its failure counts.
func (t table) merge(run map[testName]outcome, depth int, at revision) (recorded []testName) {
	// For each top-level test: whether any of its rows ran, and whether one of those failed.
	reached, blamed := map[testName]bool{}, map[testName]bool{}
	for _, row := range t.rows {
		top, _ := row.Test.top()
		reached[top] = reached[top] || run[row.Test] != ""
		blamed[top] = blamed[top] || run[row.Test] == failed
	}
	for _, row := range t.rows {
		top, level := row.Test.top()
		verdict := run[row.Test]
		switch {
		case !reached[top] && (run[top] == failed || run[top] == skipped):
			verdict = run[top]
		case verdict != "" && run[top] == failed && !blamed[top]:
			// It failed around its subtests, which would otherwise not show.
			verdict = failed
		}
		if verdict == failed || verdict != "" && level >= depth {
			t.results[row.Test] = result{verdict, at}
			recorded = append(recorded, row.Test)
		}
	}
	return recorded
}

func (t table) save() error {
	stored, err := json.MarshalIndent(resultsFile{resultsFormat, t.results}, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(resultsPath, append(stored, '\n'), 0o644), os.WriteFile(pagePath, []byte(t.page()), 0o644))
}

func (t table) page() string {
	var page strings.Builder
	page.WriteString(preamble + "\n| Test | Cluster | What it tests | Result |\n|---|---|---|---|\n")
	for _, row := range t.rows {
		test, text := "None", row.Why
		if dir, name, ok := strings.Cut(string(row.Test), " "); ok {
			test, text = "`"+strings.TrimPrefix(dir, "e2e/")+"."+name+"`", row.Shows
		}
		for _, cell := range []string{test, row.Cluster, text, t.results[row.Test].String()} {
			page.WriteString("| " + strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`) + " ")
		}
		page.WriteString("|\n")
	}
	return page.String()
}

func (r result) String() string {
	if r.Outcome == "" {
		return "not run"
	}
	text := string(r.Outcome)
	if r.Outcome == failed {
		text = "**failed**"
	}
	if r.Dirty {
		text += ", with uncommitted changes"
	}
	return text
}
