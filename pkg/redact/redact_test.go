package redact_test

import (
	"testing"

	"github.com/cpjoin/cpjoin/pkg/redact"
)

func TestAFlagIsShownAlikeAloneAndInAFile(t *testing.T) {
	for _, test := range []struct{ name, value, want string }{
		{"oidc-client-secret", "hunter2", "(hidden)"},
		{"vault-apikey", "hunter2", "(hidden)"},
		{"signing-key", "hunter2", "(hidden)"},
		{"signing-key", "/9j+4AAQ/Sk==", "(hidden)"},
		{"kubelet-client-key", "/etc/pki/client.key", "/etc/pki/client.key"},
		{"token", "trueish", "(hidden)"},
		{"proxy", "https://me:hunter2@proxy.example", "https://(hidden)@proxy.example"},
		{"use-service-account-credentials", "true", "true"},
		{"audit-log-maxage", "30", "30"},
	} {
		if got := redact.FlagValue(test.name, test.value); got != test.want {
			t.Errorf("--%s alone: got %q, want %q", test.name, got, test.want)
		}
		prefix := "command:\n- --" + test.name + "="
		if got := redact.Text(prefix + test.value + "\n"); got != prefix+test.want+"\n" {
			t.Errorf("--%s in a file: got %q, want %q", test.name, got, test.want)
		}
	}
}
