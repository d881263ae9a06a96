package encryption

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cpjoin/cpjoin/pkg/filter"
)

// Survey is what a scan of etcd has found, judged by the configuration that is wanted.
type Survey struct {
	target Config
	// Stale are the objects that the target would write with another key.
	Stale []Object
	// Unreadable is the first of them that it cannot even read, with the key that it lacks.
	Unreadable string
	// used holds the keys that each resource's objects are written with.
	used map[schema.GroupResource]sets.Set[KeyID]
}

// NewSurvey begins a survey.
func NewSurvey(target Config) *Survey {
	return &Survey{target: target, used: map[schema.GroupResource]sets.Set[KeyID]{}}
}

// Add counts the value at a key below etcd's prefix.
func (s *Survey) Add(etcdKey string, value []byte) {
	object, known := objectAt(etcdKey)
	if !known {
		return
	}
	writer, _ := WriterOf(value)
	if s.used[object.Resource] == nil {
		s.used[object.Resource] = sets.New[KeyID]()
	}
	s.used[object.Resource].Insert(writer)
	if writer == s.target.writerOf(object.Resource).KeyID {
		return
	}
	s.Stale = append(s.Stale, object)
	if s.Unreadable == "" && !holds(s.target.keysOf(object.Resource), writer) {
		s.Unreadable = fmt.Sprintf("%s, which is stored with %s", etcdKey, writer)
	}
}

// usedUnder returns the keys of the objects for which the selector is the most specific of all.
func (s *Survey) usedUnder(selector schema.GroupResource, all []schema.GroupResource) sets.Set[KeyID] {
	used := sets.New[KeyID]()
	for resource, keys := range s.used {
		matching := filter.Where(covering(resource), func(c schema.GroupResource) bool {
			return slices.Contains(all, c)
		})
		if len(matching) > 0 && matching[0] == selector {
			used = used.Union(keys)
		}
	}
	return used
}

func holds(keys []key, id KeyID) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.KeyID == id })
}

// Server is one API server.
type Server struct {
	// Running is the configuration on its disk.
	Running Config
	// Unsure means that it may have started on another, so only the stored objects show what it can read.
	Unsure bool
}

// Rollout is the way to a configuration. Every server takes each pass before any takes the next.
type Rollout struct {
	// Read has, for each server, a configuration that reads all keys and writes as that server does now.
	// It is nil if every server can read what the target writes. A lone server needs it too: were the next pass
	// rolled back, it must read what it wrote meanwhile.
	Read []Config
	// Write writes as the target does, and reads what is stored too. The target itself follows the rewriting.
	Write Config
	// Rewrites means that stored objects may have another key than the target writes with.
	Rewrites bool
}

// Plan works out the rollout of the survey's target.
func (s *Survey) Plan(servers []Server) (Rollout, error) {
	configs := []Config{s.target}
	for _, server := range servers {
		configs = append(configs, server.Running)
	}
	selectors := selectorsOf(configs...)
	rollout := Rollout{Write: Config{keys: map[schema.GroupResource][]key{}}, Rewrites: len(s.Stale) > 0}
	for range servers {
		rollout.Read = append(rollout.Read, Config{keys: map[schema.GroupResource][]key{}})
	}
	teaches := false
	for _, selector := range selectors {
		wanted, used := s.target.keysOf(selector), s.usedUnder(selector, selectors)
		writer, needed := s.target.writerOf(selector), slices.Clone(wanted)
		var running [][]key
		for _, server := range servers {
			own := server.keysInUse(selector, used, len(s.Stale) > 0)
			if err := checkNames(own, wanted); err != nil {
				return Rollout{}, err
			}
			running = append(running, own)
			needed = union(needed, filter.Where(own, func(k key) bool { return k == own[0] || used.Has(k.KeyID) }))
			teaches = teaches || !holds(own, writer.KeyID)
			rollout.Rewrites = rollout.Rewrites || len(own) > 0 && own[0].KeyID != writer.KeyID
		}
		rollout.Write.keys[selector] = needed
		for i, own := range running {
			rollout.Read[i].keys[selector] = union(own, needed)
		}
	}
	if !teaches {
		rollout.Read = nil
	}
	return rollout, nil
}

// keysInUse returns the keys that the server surely has. Objects that are stored with another key than its file would
// write with may mean that the file is newer than the process.
func (s Server) keysInUse(selector schema.GroupResource, used sets.Set[KeyID], doubted bool) []key {
	keys := s.Running.keysOf(selector)
	proven := filter.Where(keys, func(k key) bool { return used.Has(k.KeyID) })
	if s.Unsure && doubted && len(proven) > 0 {
		return proven
	}
	return keys
}

func union(first, second []key) []key {
	return slices.Concat(first, filter.Where(second, func(k key) bool { return !holds(first, k.KeyID) }))
}

// checkNames refuses a new secret under an old name. A stored value names its key, so the two could not be told apart.
func checkNames(running, wanted []key) error {
	for _, old := range running {
		switch index := slices.IndexFunc(wanted, func(k key) bool { return k.KeyID == old.KeyID }); {
		case index < 0, slices.Contains(wanted, old):
		case old.Kind != kms:
			return fmt.Errorf("%s has another secret than the one in use under that name; give the new key a new name",
				old.KeyID)
		case wanted[index].plugin != old.plugin:
			return fmt.Errorf("the KMS provider %q has another apiVersion or endpoint than the one in use under "+
				"that name; give the new provider a new name", old.Name)
		}
	}
	return nil
}

// Lacks lists the keys of another configuration that this one does not have at all.
func (c Config) Lacks(other Config) (lacking []KeyID) {
	own := slices.Concat(slices.Collect(maps.Values(c.keys))...)
	for _, selector := range selectorsOf(other) {
		for _, k := range other.keys[selector] {
			if k != plain && !slices.Contains(own, k) && !slices.Contains(lacking, k.KeyID) {
				lacking = append(lacking, k.KeyID)
			}
		}
	}
	return lacking
}
