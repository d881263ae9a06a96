// Package encryption reads the API server's EncryptionConfiguration, and works out how a cluster gets from one to
// another with every object readable through every API server all the while. It does no I/O.
package encryption

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Flag is the API server's flag that names the configuration.
const Flag = "encryption-provider-config"

const identity, kms = "identity", "kms"

// KeyID names a key as the head of a stored value does.
type KeyID struct{ Kind, Name string }

func (k KeyID) String() string {
	if k.Kind == identity {
		return "no key"
	}
	return fmt.Sprintf("the %s key %q", k.Kind, k.Name)
}

// key is one way to store a value: a cipher with one of its keys, a KMS provider, or identity.
type key struct {
	KeyID
	// secret is a cipher's key, or a KMS provider's settings as JSON.
	secret string
	plugin plugin
}

// plugin is the part of a KMS provider's settings that decides which values it can read.
type plugin struct{ version, endpoint string }

var plain = key{KeyID: KeyID{Kind: identity}}

// Config gives the keys of each resource, the one that writes first. Its zero value encrypts nothing.
type Config struct {
	// keys is by selector: a resource, "*.GROUP" or "*.*".
	keys map[schema.GroupResource][]key
}

var everything = schema.GroupResource{Group: "*", Resource: "*"}

// document is the file's layout. A provider is a map with one entry, named by its kind.
type document struct {
	APIVersion string  `json:"apiVersion"`
	Kind       string  `json:"kind"`
	Resources  []entry `json:"resources"`
}

type entry struct {
	Resources []string                     `json:"resources"`
	Providers []map[string]json.RawMessage `json:"providers"`
}

type provider struct {
	Name       string      `json:"name,omitempty"`
	Keys       []cipherKey `json:"keys,omitempty"`
	APIVersion string      `json:"apiVersion,omitempty"`
	Endpoint   string      `json:"endpoint,omitempty"`
}

type cipherKey struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}

// errUnreadable quotes nothing, since the file holds keys.
var errUnreadable = errors.New("it is not an EncryptionConfiguration with its keys in base64")

// Parse reads an EncryptionConfiguration.
func Parse(file []byte) (Config, error) {
	var parsed document
	if yaml.Unmarshal(file, &parsed) != nil {
		return Config{}, errUnreadable
	}
	config := Config{keys: map[schema.GroupResource][]key{}}
	for _, entry := range parsed.Resources {
		keys, err := entry.keys()
		if err != nil {
			return Config{}, err
		}
		for _, name := range entry.Resources {
			selector := schema.ParseGroupResource(name)
			config.keys[selector] = append(config.keys[selector], keys...)
		}
	}
	return config, nil
}

func (e entry) keys() (keys []key, err error) {
	for _, byKind := range e.Providers {
		for kind, settings := range byKind {
			var parsed provider
			switch {
			case string(settings) == "null":
			case yaml.Unmarshal(settings, &parsed) != nil:
				return nil, errUnreadable
			case kind == identity:
				keys = append(keys, plain)
			case kind == kms:
				keys = append(keys, key{
					KeyID{kms, parsed.Name}, string(settings), plugin{cmp.Or(parsed.APIVersion, "v1"), parsed.Endpoint},
				})
			}
			for _, listed := range parsed.Keys {
				keys = append(keys, key{KeyID: KeyID{kind, listed.Name}, secret: string(listed.Secret)})
			}
		}
	}
	return keys, nil
}

// covering lists the selectors that match a resource, the most specific first.
func covering(resource schema.GroupResource) []schema.GroupResource {
	return slices.Compact([]schema.GroupResource{resource, {Group: resource.Group, Resource: "*"}, everything})
}

// keysOf follows the API server: the most specific selector alone counts, and what none covers is stored as it is.
func (c Config) keysOf(resource schema.GroupResource) []key { return c.keysOfFirst(covering(resource)) }

func (c Config) keysOfFirst(selectors []schema.GroupResource) []key {
	for _, selector := range selectors {
		if keys, listed := c.keys[selector]; listed {
			return keys
		}
	}
	return []key{plain}
}

func (c Config) writerOf(resource schema.GroupResource) key {
	if keys := c.keysOf(resource); len(keys) > 0 {
		return keys[0]
	}
	return plain
}

// selectorsOf lists the configurations' selectors, with each before those that would mask it.
func selectorsOf(configs ...Config) []schema.GroupResource {
	var all []schema.GroupResource
	for _, config := range configs {
		all = slices.AppendSeq(all, maps.Keys(config.keys))
	}
	slices.SortFunc(all, func(a, b schema.GroupResource) int {
		return cmp.Or(len(covering(b))-len(covering(a)), strings.Compare(a.String(), b.String()))
	})
	return slices.Compact(all)
}

// Equal reports that both read and write every resource alike.
func (c Config) Equal(other Config) bool {
	return !slices.ContainsFunc(selectorsOf(c, other), func(selector schema.GroupResource) bool {
		return !slices.Equal(c.keysOf(selector), other.keysOf(selector))
	})
}

// Marshal writes the configuration as a file for an API server.
func (c Config) Marshal() ([]byte, error) {
	var (
		entries []entry
		first   []schema.GroupResource
	)
	kmsEntries := map[KeyID]int{}
	for _, selector := range selectorsOf(c) {
		keys := c.keys[selector]
		if slices.Equal(keys, c.keysOfFirst(covering(selector)[1:])) {
			continue
		}
		// One entry may not hold selectors that overlap.
		index := slices.IndexFunc(first, func(other schema.GroupResource) bool {
			return len(covering(other)) == len(covering(selector)) && slices.Equal(c.keys[other], keys)
		})
		if index < 0 {
			index, first, entries = len(entries), append(first, selector), append(entries, entryFor(keys))
		}
		entries[index].Resources = append(entries[index].Resources, selectorText(selector))
		for _, k := range keys {
			if other, seen := kmsEntries[k.KeyID]; seen && other != index && k.plugin.version == "v2" {
				return nil, fmt.Errorf("on the way, the KMS provider %q would serve resources that have different "+
					"other providers, which an API server refuses; "+
					"give the resources that are new to it a provider of another name, with the same endpoint",
					k.Name)
			}
			kmsEntries[k.KeyID] = index
		}
	}
	return yaml.Marshal(document{"apiserver.config.k8s.io/v1", "EncryptionConfiguration", entries})
}

func selectorText(selector schema.GroupResource) string {
	if selector == (schema.GroupResource{Resource: "*"}) {
		return "*."
	}
	return selector.String()
}

// entryFor gives each key a provider of its own, which keeps their order across kinds.
func entryFor(keys []key) (made entry) {
	for _, k := range keys {
		settings := []byte(cmp.Or(k.secret, "{}"))
		if k.Kind != identity && k.Kind != kms {
			settings, _ = json.Marshal(provider{Keys: []cipherKey{{k.Name, []byte(k.secret)}}}) // plain data
		}
		made.Providers = append(made.Providers, map[string]json.RawMessage{k.Kind: settings})
	}
	return made
}
