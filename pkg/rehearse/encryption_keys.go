package rehearse

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
)

const encryptedMark = "k8s:enc:"

// encryptionProvider is an entry of an EncryptionConfiguration's providers, by its one field:
// identity, kms or a cipher's name.
type encryptionProvider map[string]struct {
	Name string
	Keys []struct {
		Name   string
		Secret []byte
	}
}

// judgeEncryption tries a configuration on objects as etcd stores them, by their keys there.
func judgeEncryption(node string, config podFile, prefix string, stored map[string][]byte) check.Findings {
	configured := providersIn(config.data)
	unreadable := slices.DeleteFunc(slices.Sorted(maps.Keys(stored)), func(key string) bool {
		readers := configured.of(strings.TrimPrefix(key, prefix))
		return slices.ContainsFunc(readers, func(provider encryptionProvider) bool {
			return provider.reads(key, stored[key])
		})
	})
	if len(unreadable) == 0 {
		return nil
	}
	problem := fmt.Sprintf("an API server that starts on %s could not read %s", config.path, unreadable[0])
	if parts := bytes.SplitN(stored[unreadable[0]], []byte(":"), 6); len(parts) == 6 &&
		bytes.HasPrefix(stored[unreadable[0]], []byte(encryptedMark)) {
		return check.EncryptionKey.Block(node,
			fmt.Sprintf("%s: it lacks the %s key %q that wrote it", problem, parts[2], parts[4]),
			"put that key back in the file, from another control-plane node or a backup. "+
				"If it is lost, only the running API server "+
				"still has it: save each encrypted resource with `kubectl get -A -o yaml` before anything restarts")
	}
	return check.EncryptionKey.Block(node, problem+", which is not encrypted",
		"add `identity: {}` as the last provider for its resource")
}

// providers maps each resource that a configuration names, or a wildcard such as "*.apps", to its providers.
type providers map[schema.GroupResource][]encryptionProvider

func providersIn(config []byte) providers {
	var parsed struct {
		Resources []struct {
			Resources []string
			Providers []encryptionProvider
		}
	}
	_ = yaml.Unmarshal(config, &parsed) // a damaged file is a finding of its own
	found := providers{}
	for _, entry := range parsed.Resources {
		for _, name := range entry.Resources {
			resource := schema.ParseGroupResource(name)
			found[resource] = append(found[resource], entry.Providers...)
		}
	}
	return found
}

// coreResources are those of the core group whose keys in etcd begin with their names.
var coreResources = []string{
	"configmaps", "events", "limitranges", "namespaces", "persistentvolumeclaims", "persistentvolumes", "pods",
	"podtemplates", "resourcequotas", "secrets", "serviceaccounts",
}

// of returns the providers that may read the object at a key below etcd's prefix. As for the API server, the most
// specific entry alone counts, and what no entry covers is stored as it is.
func (p providers) of(key string) []encryptionProvider {
	plain := []encryptionProvider{{"identity": {}}}
	first, rest, _ := strings.Cut(key, "/")
	resource := schema.GroupResource{Resource: first}
	if strings.Contains(first, ".") {
		resource.Group = first
		resource.Resource, _, _ = strings.Cut(rest, "/")
	} else if !slices.Contains(coreResources, first) {
		// The key of another built-in resource does not tell its group, and so which entry covers it.
		return slices.Concat(append(slices.Collect(maps.Values(p)), plain)...)
	}
	for _, entry := range []schema.GroupResource{
		resource, {Group: resource.Group, Resource: "*"}, {Group: "*", Resource: "*"},
	} {
		if len(p[entry]) > 0 {
			return p[entry]
		}
	}
	return plain
}

// reads reports whether the provider can read a value, which begins "k8s:enc:KIND:VERSION:NAME:" if it is encrypted.
func (p encryptionProvider) reads(etcdKey string, value []byte) bool {
	if !bytes.HasPrefix(value, []byte(encryptedMark)) {
		_, identity := p["identity"]
		return identity
	}
	kind, rest, _ := strings.Cut(string(value[len(encryptedMark):]), ":")
	_, rest, _ = strings.Cut(rest, ":")
	// Only its plugin has a KMS provider's keys.
	if kms, configured := p[kind]; configured && kind == "kms" {
		return strings.HasPrefix(rest, kms.Name+":")
	}
	for _, key := range p[kind].Keys {
		if sealed, named := strings.CutPrefix(rest, key.Name+":"); named &&
			decrypts(kind, key.Secret, etcdKey, []byte(sealed)) {
			return true
		}
	}
	return false
}

// decrypts tries a key on what a cipher has sealed, which begins with its nonce.
func decrypts(kind string, key []byte, etcdKey string, sealed []byte) bool {
	const boxNonce, boxKey = 24, 32
	if kind == "secretbox" {
		if len(key) != boxKey || len(sealed) < boxNonce {
			return false
		}
		_, opened := secretbox.Open(nil, sealed[boxNonce:], (*[boxNonce]byte)(sealed), (*[boxKey]byte)(key))
		return opened
	}
	block, err := aes.NewCipher(key)
	if err != nil || len(sealed) < 2*aes.BlockSize {
		return false
	}
	if kind == "aesgcm" {
		gcm, err := cipher.NewGCM(block)
		if err == nil {
			_, err = gcm.Open(nil, sealed[:gcm.NonceSize()], sealed[gcm.NonceSize():], []byte(etcdKey))
		}
		return err == nil
	}
	// CBC has no tag, but an object begins with protobuf's magic number, or as JSON does.
	first := make([]byte, aes.BlockSize)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(first, sealed[aes.BlockSize:2*aes.BlockSize])
	return bytes.HasPrefix(first, []byte("k8s\x00")) || bytes.HasPrefix(first, []byte(`{"`))
}
