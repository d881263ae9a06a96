package configfile

import "testing"

func TestAppendStrings(t *testing.T) {
	for input, want := range map[string]string{
		"a: 1 # one\n":                           "a: 1 # one\napi:\n  names:\n    - x\n",
		"api: {}\n":                              "api: {names: [x]}\n",
		"api:\n  names:\n  - w # why\n  b: 2\n":  "api:\n  names:\n  - w # why\n  - x\n  b: 2\n",
		"api:\n  names:\n    - w\n# end\nb: 2\n": "api:\n  names:\n    - w\n    - x\n# end\nb: 2\n",
		"api:\n  names: [w] # why\n":             "api:\n  names: [w, x] # why\n",
		"api:\n  names: []\n":                    "api:\n  names: [x]\n",
		"api:\n  names: w\n":                     "",
	} {
		if got, err := AppendStrings(input, []string{"x"}, "api", "names"); got != want ||
			(err != nil) != (want == "") {
			t.Errorf("AppendStrings(%q) = %q, %v; want %q", input, got, err, want)
		}
	}
}
