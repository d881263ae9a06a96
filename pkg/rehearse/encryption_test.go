package rehearse

import (
	"bytes"
	"context"
	"crypto/aes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// The values are sealed by the API server's own code.
func TestEncryptionConfigurationMustReadTheSecrets(t *testing.T) {
	const etcdKey, plain = "/registry/secrets/default/a", "k8s\x00\n\f\n\x02v1\x12\x06Secret\x12 and so on"
	key, otherKey := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	block, err := aes.NewCipher(key)
	if err != nil {
		t.Fatal(err)
	}
	gcm, err := aestransformer.NewGCMTransformer(block)
	if err != nil {
		t.Fatal(err)
	}
	stored := map[string][]byte{"identity": []byte(plain), "kms": []byte("k8s:enc:kms:v2:vault:sealed")}
	for kind, transformer := range map[string]value.Transformer{
		"aescbc":    aestransformer.NewCBCTransformer(block),
		"aesgcm":    gcm,
		"secretbox": secretbox.NewSecretboxTransformer([32]byte(key)),
	} {
		sealed, err := transformer.TransformToStorage(t.Context(), []byte(plain), value.DefaultContext(etcdKey))
		if err != nil {
			t.Fatal(err)
		}
		stored[kind] = append([]byte("k8s:enc:"+kind+":v1:one:"), sealed...)
	}
	provider := func(kind, name string, secret []byte) string {
		return fmt.Sprintf("{%s: {keys: [{name: %s, secret: %s}]}}",
			kind, name, base64.StdEncoding.EncodeToString(secret))
	}

	type row struct{ storedBy, resource, providers, want string }
	rows := []row{
		{"identity", "secrets", provider("aescbc", "one", key) + ", {identity: {}}", ""},
		{"identity", "configmaps", provider("aescbc", "one", key), ""},
		{"identity", "secrets", provider("aescbc", "one", key), "which is not encrypted"},
		{"aescbc", "configmaps", provider("aescbc", "one", key), `lacks the aescbc key "one"`},
		{"aescbc", "'*.*'", provider("aescbc", "one", key), ""},
		{"kms", "secrets", "{kms: {name: vault, apiVersion: v2}}", ""},
		{"kms", "secrets", "{kms: {name: other, apiVersion: v2}}", `lacks the kms key "vault"`},
	}
	for _, kind := range []string{"aescbc", "aesgcm", "secretbox"} {
		lacks := "lacks the " + kind + ` key "one"`
		rows = append(rows,
			row{kind, "secrets", provider(kind, "two", otherKey) + ", " + provider(kind, "one", key), ""},
			row{kind, "secrets", provider(kind, "one", otherKey) + ", {identity: {}}", lacks},
			row{kind, "secrets", provider(kind, "two", key), lacks})
	}
	for _, row := range rows {
		config := fmt.Sprintf("resources: [{resources: [%s], providers: [%s]}]", row.resource, row.providers)
		findings := judgeEncryption("n1", EncryptionFile{Path: "/e.yaml", Data: []byte(config)}, "/registry/",
			map[string][]byte{etcdKey: stored[row.storedBy]})
		if (findings.Blocking() > 0) != (row.want != "") ||
			row.want != "" && !strings.Contains(findings[0].Problem, row.want) {
			t.Errorf("a Secret by %s, under %s: got %v, want %q", row.storedBy, config, findings, row.want)
		}
	}
}

func TestOnlyTheMostSpecificEntryReadsAnObject(t *testing.T) {
	entry := func(resources, provider string) string {
		return "{resources: [" + resources + "], providers: [{" + provider + ": {}}]},"
	}
	for _, test := range []struct {
		entries, plainKey string
		readable          bool
	}{
		{entry("secrets, configmaps", "kms"), "configmaps/a/b", false},
		{entry("secrets, configmaps", "kms"), "pods/a/b", true},
		{entry("'*.*'", "kms"), "pods/a/b", false},
		{entry("'*.*'", "kms"), "masterleases/192.0.2.1", true},
		{entry("secrets", "kms") + entry("'*.*'", "identity"), "secrets/a/b", false},
		{entry("events", "identity") + entry("'*.'", "kms"), "events/a/b", true},
		{entry("'*.'", "kms"), "example.com/widgets/a", true},
		{entry("widgets.example.com", "kms"), "example.com/widgets/a", false},
		{entry("'*.example.com'", "kms"), "example.com/widgets/a", false},
	} {
		findings := judgeEncryption("n1", EncryptionFile{Data: []byte("resources: [" + test.entries + "]")},
			"/registry/",
			map[string][]byte{"/registry/" + test.plainKey: []byte("k8s\x00")})
		if (len(findings) == 0) != test.readable {
			t.Errorf("%s under %s: got %v", test.plainKey, test.entries, findings)
		}
	}
}

func TestAChangedEncryptionConfigurationIsTriedOnEveryObject(t *testing.T) {
	config := EncryptionFile{
		Data: []byte("resources: [{resources: [secrets], providers: [{kms: {apiVersion: v2, name: new}}]}]"),
	}
	for _, odd := range []string{"/registry/secrets/z/last", "/registry/configmaps/a/b", ""} {
		stored := map[string][]byte{"/registry/pods/a/b": []byte("k8s\x00")}
		for i := range 3 * valuesPerPage {
			stored[fmt.Sprint("/registry/secrets/a/", i)] = []byte("k8s:enc:kms:v2:new:sealed")
		}
		if odd != "" {
			stored[odd] = []byte("k8s:enc:kms:v2:old:sealed")
		}
		read := func(_ context.Context, prefix, after string, limit int64) (map[string][]byte, error) {
			page := map[string][]byte{}
			for _, key := range slices.Sorted(maps.Keys(stored)) {
				if strings.HasPrefix(key, prefix) && key > after && len(page) < int(limit) {
					page[key] = stored[key]
				}
			}
			return page, nil
		}
		findings, err := scanStore(t.Context(), read, "/registry/", false, func(page map[string][]byte) check.Findings {
			return judgeEncryption("n1", config, "/registry/", page)
		})
		if err != nil || (len(findings) > 0) != (odd != "") || odd != "" && !strings.Contains(findings[0].Problem, odd) {
			t.Errorf("with %q under a dropped key: got %v and %v", odd, findings, err)
		}
	}
}

func TestAnEncryptionConfigurationThatCannotBeTriedNeverPassesInSilence(t *testing.T) {
	for proven, blocking := range map[bool]int{true: 0, false: 1} {
		findings := untriedEncryption("n1", "/e.yaml", proven, context.DeadlineExceeded)
		if len(findings) != 1 || findings.Blocking() != blocking {
			t.Errorf("proven %t: got %v", proven, findings)
		}
	}
}

func TestResourcesThatAreKeptApartAreScannedToo(t *testing.T) {
	got := etcdClusters("https://a,https://b", "/events#https://c;https://d,events.k8s.io/events#https://c;https://d")
	if want := "[[https://a https://b] [https://c https://d]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
