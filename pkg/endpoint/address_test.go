package endpoint

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func at(text string) (address Address) {
	if text != "" {
		if err := address.UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return address
}

func TestParseAddress(t *testing.T) {
	for input, want := range map[string]string{
		"API.Example.com:06443":  "api.example.com:6443",
		"[FD00:0::1]:443":        "[fd00::1]:443",
		"[::ffff:10.0.0.1]:6443": "10.0.0.1:6443",
		"127.0.0.1:8443":         "127.0.0.1:8443",
	} {
		if got, err := ParseAddress(input); err != nil || got.String() != want {
			t.Errorf("ParseAddress(%q) = %s, %v; want %s", input, got, err, want)
		}
	}
	for input, want := range map[string]string{
		"":                    "is not HOST:PORT",
		"api":                 "is not HOST:PORT",
		"fd00::1:6443":        "[fd00::100]:6443",
		"https://api:6443":    "leave out the scheme",
		"api:0":               "from 1 to 65535",
		"api:65536":           "from 1 to 65535",
		"api:https":           "from 1 to 65535",
		":6443":               "neither",
		"a b:6443":            "neither",
		"*.example.com:6443":  "neither",
		"10.0.0.256:6443":     "neither",
		"0.0.0.0:6443":        "every node can use",
		"[fe80::1%eth0]:6443": "every node can use",
	} {
		if _, err := ParseAddress(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseAddress(%q) fails with %v, want %q", input, err, want)
		}
	}
}

func TestJournalEntryKeepsItsFormat(t *testing.T) {
	const stored = `{"endpoint":"api:6443","previous":["[fd00::1]:443"],"restartProxy":true}`
	want := record{Endpoint: at("api:6443"), Previous: []Address{at("[fd00::1]:443")}, RestartProxy: true}
	var got record
	if err := json.Unmarshal([]byte(stored), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if text, err := json.Marshal(want); err != nil || string(text) != stored {
		t.Errorf("wrote %s, %v", text, err)
	}
}
