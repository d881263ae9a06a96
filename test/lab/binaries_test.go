//go:build linux

package lab

import (
	"slices"
	"testing"
)

func TestChooseSources(t *testing.T) {
	for _, test := range []struct {
		version, forced string
		micromamba      bool
		want            []source // nil for an error
	}{
		{"1.34.3", "", true, []source{sourceConda, sourceBuild}},
		{"1.35.4", "", true, []source{sourceBuild}},
		{"1.33.4", "", false, []source{sourceRelease, sourceBuild}},
		{"1.37.2", "", false, []source{sourceRelease, sourceBuild}},
		{"1.33.4", "release", true, []source{sourceRelease}},
		{"1.33.4", "build", true, []source{sourceBuild}},
		{"1.37.2", "conda", true, []source{sourceConda}},
		{"1.33.4", "apt", true, nil},
	} {
		got, err := chooseSources(test.version, test.forced, test.micromamba)
		if !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("%+v: got %v, %v", test, got, err)
		}
	}
}

func TestCheckVersion(t *testing.T) {
	for version, valid := range map[string]bool{
		"1.30.0": true, "1.37.2": true,
		"": false, "1.29.9": false, "1.33": false, "v1.33.4": false, "1.33.4/..": false, "latest": false,
	} {
		if err := checkVersion(version); (err == nil) != valid {
			t.Errorf("%q: got %v", version, err)
		}
	}
}
