package configfile

import "testing"

func TestSetBool(t *testing.T) {
	for input, want := range map[string]string{
		"a: 1 # one\n":                "a: 1 # one\ngates:\n  X: true\n",
		"gates:\na: 1\n":              "gates:\n  X: true\na: 1\n",
		"gates: {}\n":                 "gates: {X: true}\n",
		"gates:\n    W: false\n":      "gates:\n    W: false\n    X: true\n",
		"gates:\n  X: false # why\n":  "gates:\n  X: true # why\n",
		`{"gates": {"W": false}}`:     `{"gates": {"W": false, "X": true}}`,
		"gates: [X]\n":                "",
		"a: 1\n---\nb: 2\n":           "",
		"gates: {X: true, X: true}\n": "",
	} {
		if got, err := SetBool(input, true, "gates", "X"); got != want || (err != nil) != (want == "") {
			t.Errorf("SetBool(%q) = %q, %v; want %q", input, got, err, want)
		}
	}
}
