package rehearse

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// podFormats read a file, and return the files that it names. The files hold secrets, so no error quotes one.
var podFormats = map[string]func(data []byte) ([]podInput, error){
	"certificate": func(data []byte) ([]podInput, error) {
		_, err := cert.ParseCertsPEM(data)
		return nil, failsAs(err, "holds no certificate that can be read")
	},
	"private key": func(data []byte) ([]podInput, error) {
		_, err := keyutil.ParsePrivateKeyPEM(data)
		return nil, failsAs(err, "holds no private key that can be read")
	},
	"public key": func(data []byte) ([]podInput, error) {
		_, err := keyutil.ParsePublicKeysPEM(data)
		return nil, failsAs(err, "holds no key that can be read")
	},
	"tokens": func(data []byte) ([]podInput, error) {
		reader := csv.NewReader(bytes.NewReader(data))
		reader.FieldsPerRecord = -1
		records, err := reader.ReadAll()
		if err != nil || slices.ContainsFunc(records, func(record []string) bool { return len(record) < 3 }) {
			return nil, errors.New("is not a list of token,user,uid")
		}
		return nil, nil
	},
	"kubeconfig":                  kubeconfigInputs,
	"yaml":                        configInputs(""),
	"Policy":                      configInputs("Policy"),
	"EncryptionConfiguration":     configInputs("EncryptionConfiguration"),
	"KubeSchedulerConfiguration":  configInputs("KubeSchedulerConfiguration"),
	"AuthenticationConfiguration": configInputs("AuthenticationConfiguration"),
	"AuthorizationConfiguration":  configInputs("AuthorizationConfiguration"),
	"EgressSelectorConfiguration": configInputs("EgressSelectorConfiguration"),
}

// formatOf returns the format of the file that a flag names, or "" if any content may do.
func formatOf(flag string) string {
	known := map[string]string{
		"audit-policy-file":             "Policy",
		"encryption-provider-config":    "EncryptionConfiguration",
		"config":                        "KubeSchedulerConfiguration",
		"authentication-config":         "AuthenticationConfiguration",
		"authorization-config":          "AuthorizationConfiguration",
		"egress-selector-config-file":   "EgressSelectorConfiguration",
		"service-account-key-file":      "public key",
		"token-auth-file":               "tokens",
		"admission-control-config-file": "yaml", "tracing-config-file": "yaml", "config-file": "yaml",
	}
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(flag, suffix) })
	}
	switch {
	case known[flag] != "":
		return known[flag]
	case ends("kubeconfig", "webhook-config-file"):
		return "kubeconfig"
	case ends("key-file", "keyfile", "client-key"):
		return "private key"
	case ends("cert-file", "certfile", "ca-file", "cafile", "certificate", "certificate-authority"):
		return "certificate"
	}
	return ""
}

func failsAs(err error, problem string) error {
	if err == nil {
		return nil
	}
	return errors.New(problem)
}

func kubeconfigInputs(data []byte) ([]podInput, error) {
	current, _ := kubeconfig.Read(data)
	switch {
	case current.Cluster.Server != "":
	case len(kubeconfig.Clusters(data)) == 0:
		return nil, errors.New("is not a kubeconfig with a cluster")
	default:
		return nil, errors.New("has no current context that leads to a server")
	}
	named := []podInput{
		{path: current.Cluster.CertificateAuthority, format: "certificate"},
		{path: current.User.ClientCertificate, format: "certificate"},
		{path: current.User.ClientKey, format: "private key"}, {path: current.User.TokenFile},
	}
	return slices.DeleteFunc(named, func(input podInput) bool { return input.path == "" }), nil
}

// configInputs reads one of the components' configuration files, of the given kind or of any.
func configInputs(kind string) func([]byte) ([]podInput, error) {
	return func(data []byte) ([]podInput, error) {
		var fields map[string]any
		if yaml.Unmarshal(data, &fields) != nil {
			return nil, errors.New("is not valid YAML")
		}
		// EncryptionConfig is the older name, which is still accepted.
		if found, _ := fields["kind"].(string); kind != "" && found != kind && found+"uration" != kind {
			return nil, fmt.Errorf("is not of kind %s", kind)
		}
		needed := map[string]string{
			"Policy": "rules", "EncryptionConfiguration": "resources", "AuthorizationConfiguration": "authorizers",
		}[kind]
		if list, _ := fields[needed].([]any); needed != "" && len(list) == 0 {
			return nil, errors.New("has no " + needed)
		}
		version, _ := fields["apiVersion"].(string)
		if kind != "" &&
			(version == "" ||
				(kind == "Policy" || kind == "KubeSchedulerConfiguration") && !strings.HasSuffix(version, "/v1")) {
			return nil, fmt.Errorf("has the apiVersion %q, which is not read", version)
		}
		return namedInputs("", "", fields)
	}
}

// namedInputs walks a configuration. The value is that of a field, which belongs to the field parent.
func namedInputs(parent, field string, value any) (named []podInput, err error) {
	add := func(inputs []podInput, failure error) {
		named = append(named, inputs...)
		if failure != nil {
			err = failure
		}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			add(namedInputs(parent, field, item))
		}
	case map[string]any:
		for key, item := range value {
			if key == "keys" {
				add(nil, encryptionKeys(field, item))
			}
			add(namedInputs(field, key, item))
		}
	case string:
		// An admission webhook's kubeconfig holds only users, so these are not read as a client's.
		format, isPath := map[string]string{
			"clientConnection.kubeconfig":   "kubeconfig",
			"plugins.path":                  "yaml",
			"connectionInfo.kubeConfigFile": "kubeconfig",
			"imagePolicy.kubeConfigFile":    "kubeconfig",
			"configuration.kubeConfigFile":  "yaml",
			".kubeConfigFile":               "yaml",
			"tlsConfig.caBundle":            "certificate",
			"tlsConfig.clientCert":          "certificate",
			"tlsConfig.clientKey":           "private key",
		}[parent+"."+field]
		if socket, isSocket := strings.CutPrefix(value, "unix://"); isSocket && parent == "kms" &&
			!strings.Contains(socket, "@") {
			named = []podInput{{path: socket, format: "socket"}}
		} else if isPath && value != "" {
			named = []podInput{{path: value, format: format}}
		}
	}
	return named, err
}

func encryptionKeys(provider string, keys any) error {
	sizes := map[string][]int{"aescbc": {16, 24, 32}, "aesgcm": {16, 24, 32}, "secretbox": {32}}[provider]
	list, _ := keys.([]any)
	if sizes != nil && len(list) == 0 {
		return fmt.Errorf("gives %s no key", provider)
	}
	for _, item := range list {
		key, _ := item.(map[string]any)
		secret, _ := key["secret"].(string)
		if decoded, err := base64.StdEncoding.DecodeString(secret); sizes != nil &&
			(err != nil || !slices.Contains(sizes, len(decoded))) {
			return fmt.Errorf("gives %s a key that is not base64 of a length in %v", provider, sizes)
		}
	}
	return nil
}
