package encryption

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// config reads "secrets=a,identity *.*=b" as an EncryptionConfiguration. A name that begins with k is a KMS provider.
func config(t *testing.T, short string) Config {
	t.Helper()
	var entries []string
	for entry := range strings.FieldsSeq(short) {
		resources, keys, _ := strings.Cut(entry, "=")
		var providers []string
		for name := range strings.SplitSeq(keys, ",") {
			listed, _, _ := strings.Cut(name, "'")
			secret := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))
			switch {
			case name == identity:
				providers = append(providers, "{identity: {}}")
			case name[0] == 'k':
				providers = append(providers, "{kms: {apiVersion: v2, name: "+name+", endpoint: 'unix:///kms'}}")
			default:
				providers = append(providers, "{aescbc: {keys: [{name: "+listed+", secret: "+secret+"}]}}")
			}
		}
		entries = append(entries, fmt.Sprintf("{resources: ['%s'], providers: [%s]}",
			strings.ReplaceAll(resources, ",", "','"), strings.Join(providers, ", ")))
	}
	parsed, err := Parse([]byte("resources: [" + strings.Join(entries, ", ") + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func storedWith(id KeyID) []byte {
	if id == plain.KeyID {
		return []byte("k8s\x00")
	}
	return []byte(encryptedMark + id.Kind + ":v1:" + id.Name + ":sealed")
}

func TestPasses(t *testing.T) {
	for name, test := range map[string]struct {
		running, stored, target, read, write string
		unsure, alone, rewrites              bool
	}{
		"on": {
			target: "secrets=a,identity", read: "secrets=identity,a", write: "secrets=a,identity", rewrites: true,
		},
		"on, with no identity": {
			target: "secrets=a", read: "secrets=identity,a", write: "secrets=a,identity", rewrites: true,
		},
		"on, with one server": {
			alone: true, target: "secrets=a", read: "secrets=identity,a", write: "secrets=a,identity", rewrites: true,
		},
		"a rotation": {
			running: "secrets=a", stored: "a", target: "secrets=b", read: "secrets=a,b", write: "secrets=b,a",
			rewrites: true,
		},
		"a key that all can read": {
			running: "secrets=a,b", stored: "a", target: "secrets=b,a", write: "secrets=b,a", rewrites: true,
		},
		"a new reader":  {running: "secrets=a", stored: "a", target: "secrets=a,b", write: "secrets=a,b"},
		"an unused key": {running: "secrets=b,a", stored: "b", target: "secrets=b", write: "secrets=b"},
		"a key in use": {
			running: "secrets=b,a", stored: "a", target: "secrets=b", write: "secrets=b,a", rewrites: true,
		},
		"off": {
			running: "secrets=a", stored: "a", read: "secrets=a,identity", write: "secrets=identity,a", rewrites: true,
		},
		"a file that is newer than the servers": {
			running: "secrets=b,a", unsure: true, stored: "a", target: "secrets=b,a", read: "secrets=a,b",
			write: "secrets=b,a", rewrites: true,
		},
		"on to everything": {
			running: "secrets=a", stored: "a", target: "*.*=b", read: "secrets=a,b *.*=identity,b",
			write: "secrets=b,a *.*=b,identity", rewrites: true,
		},
	} {
		survey, writer := NewSurvey(config(t, test.target)), plain.KeyID
		if test.stored != "" {
			writer = KeyID{"aescbc", test.stored}
		}
		survey.Add("secrets/default/one", storedWith(writer))
		servers := []Server{{Running: config(t, test.running), Unsure: test.unsure}}
		if !test.alone {
			servers = append(servers, servers[0])
		}
		got, err := survey.Plan(servers)
		if err != nil || got.Rewrites != test.rewrites || !got.Write.Equal(config(t, test.write)) ||
			(got.Read == nil) != (test.read == "") || got.Read != nil && !got.Read[0].Equal(config(t, test.read)) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

// A run may stop after any server, and the next may be given another target.
func TestEveryServerReadsAllThatAnyWritesThroughout(t *testing.T) {
	objects := []string{"secrets/ns/s", "configmaps/ns/c", "deployments/ns/d", "example.com/widgets/w", "minions/n1"}
	targets := []string{
		"", "secrets=a", "secrets=a,identity", "secrets=b,a", "secrets,configmaps=c", "*.*=b", "*.=a *.apps=c,b",
		"configmaps=identity *.*=c,identity", "secrets=identity,b", "widgets.example.com=a *.example.com=b",
	}
	for seed := range uint64(300) {
		random, servers, stored := rand.New(rand.NewPCG(seed, 0)), make([]Server, 3), map[string]KeyID{}
		use := func() {
			for _, name := range objects {
				object, _ := objectAt(name)
				if _, exists := stored[name]; !exists || random.IntN(3) == 0 {
					stored[name] = servers[random.IntN(3)].Running.writerOf(object.Resource).KeyID
				}
				for i, server := range servers {
					if !holds(server.Running.keysOf(object.Resource), stored[name]) {
						t.Fatalf("seed %d: server %d cannot read %s, with %s", seed, i, name, stored[name])
					}
				}
			}
		}
		use()
		for range 6 {
			target, budget := config(t, targets[random.IntN(len(targets))]), random.IntN(14)
			survey := NewSurvey(target)
			for name, id := range stored {
				survey.Add(name, storedWith(id))
			}
			rollout, err := survey.Plan(servers)
			if err != nil {
				t.Fatal(err)
			}
			pass := func(configs ...Config) {
				for i := 0; i < len(configs) && budget > 0; i, budget = i+1, budget-1 {
					servers[i].Running = throughAFile(t, configs[i])
					use()
				}
			}
			pass(rollout.Read...)
			pass(rollout.Write, rollout.Write, rollout.Write)
			for name := range stored {
				if object, _ := objectAt(name); rollout.Rewrites && budget > 0 {
					stored[name] = servers[0].Running.writerOf(object.Resource).KeyID
				}
			}
			pass(target, target, target)
		}
	}
}

func throughAFile(t *testing.T, c Config) Config {
	t.Helper()
	file, err := c.Marshal()
	read, unreadable := Parse(file)
	if err != nil || unreadable != nil || !read.Equal(c) {
		t.Fatalf("%v came back as %s: %v, %v", c, file, err, unreadable)
	}
	return read
}

func TestAFileListsNoSelectorBehindOneThatMasksIt(t *testing.T) {
	file, err := config(t, "*.*=a *.=b secrets,configmaps=a pods=b").Marshal()
	var parsed document
	err = errors.Join(err, yaml.Unmarshal(file, &parsed))
	var got [][]string
	for _, entry := range parsed.Resources {
		got = append(got, entry.Resources)
	}
	if want := "[[configmaps secrets] [*.] [*.*]]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestWhatCannotBeRolledOutIsRefused(t *testing.T) {
	_, err := NewSurvey(config(t, "secrets=a'new")).Plan([]Server{{Running: config(t, "secrets=a")}})
	if err == nil || !strings.Contains(err.Error(), "a new name") {
		t.Errorf("a new secret under an old name: %v", err)
	}
	for settings, refused := range map[string]bool{
		"endpoint: 'unix:///kms'": true, "apiVersion: v2, endpoint: 'unix:///other'": true,
		"apiVersion: v2, endpoint: 'unix:///kms', timeout: 9s": false,
	} {
		running, _ := Parse([]byte("resources: [{resources: [secrets], providers: [kms: {name: k, " + settings +
			"}]}]"))
		if _, err := NewSurvey(config(t, "secrets=k")).Plan([]Server{{Running: running}}); (err != nil) != refused {
			t.Errorf("from a KMS provider of that name with %s: %v", settings, err)
		}
	}
	if config(t, "secrets=k").Reads("/registry/", "secrets/ns/s", storedWith(KeyID{kms, "k"})) {
		t.Error("a KMS v2 provider cannot read what v1 has written")
	}
	if _, err := config(t, "secrets=k,a configmaps=k,identity").Marshal(); err == nil {
		t.Error("a KMS provider may be in only one entry")
	}
}

func TestKeysInEtcdNameTheirObjects(t *testing.T) {
	for etcdKey, want := range map[string]string{
		"secrets/ns/s": "{secrets ns s}", "minions/n1": "{nodes  n1}", "services/specs/ns/s": "{services ns s}",
		"services/endpoints/ns/s": "{endpoints ns s}", "ingress/ns/i": "{ingresses.networking.k8s.io ns i}",
		"deployments/ns/d": "{deployments.apps ns d}", "events/ns/e": "{events ns e}",
		"example.com/widgets/w": "{widgets.example.com  w}", "example.com/gadgets/ns/g": "{gadgets.example.com ns g}",
		"masterleases/10.0.0.1": "", "ranges/serviceips": "",
	} {
		object, known := objectAt(etcdKey)
		if got := fmt.Sprint(object); known != (want != "") || known && got != want {
			t.Errorf("%s: got %s, %t", etcdKey, got, known)
		}
		if dirs := Dirs(config(t, object.Resource.String()+"=a")); known && !strings.HasPrefix(etcdKey, dirs[0]) {
			t.Errorf("%s would be looked for in %q", etcdKey, dirs)
		}
	}
}
