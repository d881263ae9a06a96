package configfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// checkFields warns of each field of a converted document that v1beta4 does not have.
func (m *migration) checkFields(config *value) {
	kind := config.Find("kind")
	if s := schemas[kind.Value.Text]; s != nil {
		m.checkValue(config, s, place{kind: kind.Value.Text}, kind.Line())
	} else if !template.HasPlaceholder(kind.Value.Text) {
		m.badField(kind.Line(), "unknown kind %q", kind.Value.Text)
	}
}

// place is a field of a kind.
type place struct{ kind, path string }

func (p place) child(name string) place {
	if p.path != "" {
		name = p.path + "." + name
	}
	return place{p.kind, name}
}

func (p place) String() string { return p.path + " in " + p.kind }

func (m *migration) checkValue(v *value, s *schema, at place, line int) {
	if !s.accepts(v) {
		if !template.HasPlaceholder(v.Text) {
			m.badField(line, "%s should be %s", at, s.describe())
		}
		return
	}
	switch {
	case s == scalar && v.Is(yamledit.Bare):
		m.badField(line, "%s should be a string; put it in quotes", at)
	case s == bare && v.Is(yamledit.String) && !template.HasPlaceholder(v.Text):
		m.badField(line, "%s should be a number or a boolean, without quotes", at)
	}
	for _, item := range v.Items {
		m.checkValue(item, s.item, place{at.kind, at.path + "[]"}, item.Line())
	}
	if s.open {
		return
	}
	for _, e := range v.Entries {
		if field := s.fields[e.Key]; field != nil {
			m.checkValue(e.Value, field, at.child(e.Key), e.Line())
		} else if !template.HasPlaceholder(e.Key) {
			m.badField(e.Line(), "unknown field %s%s", at.child(visible(e.Key)), suggest(e.Key, s, at))
		}
	}
}

// visible spells out the characters of a name that cannot be seen, such as a no-break space.
func visible(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}

// suggest guesses what was meant by a field that its parent does not have.
func suggest(name string, parent *schema, at place) string {
	siblings := slices.Sorted(maps.Keys(parent.fields))
	if i := slices.IndexFunc(siblings, func(sibling string) bool { return fold(sibling) == fold(name) }); i >= 0 {
		return "; did you mean " + siblings[i] + "?"
	}
	if strings.HasSuffix(at.path, "xtraArgs[]") {
		return "; each argument is a map of name and value"
	}
	if homes := nearest(placesByName()[fold(name)], at); len(homes) > 0 {
		return "; it probably belongs at " + strings.Join(homes, " or ")
	}
	if home := otherHomes[fold(name)]; home != "" {
		return "; it probably belongs at " + home
	}
	if i := slices.IndexFunc(siblings,
		func(sibling string) bool { return oneSlipApart(fold(sibling), fold(name)) }); i >= 0 {
		return "; did you mean " + siblings[i] + "?"
	}
	return ""
}

// nearest picks the places where a misplaced field most likely belongs.
// It prefers the places below the misplaced field's parent, then those in its document.
func nearest(places []place, at place) []string {
	var below, sameKind, elsewhere []string
	for _, p := range places {
		switch {
		case p.kind != at.kind:
			elsewhere = append(elsewhere, p.String())
		case strings.HasPrefix(p.path, at.path):
			below = append(below, p.path)
		default:
			sameKind = append(sameKind, p.path)
		}
	}
	for _, homes := range [][]string{below, sameKind, elsewhere} {
		if len(homes) > 0 {
			return homes[:min(len(homes), 4)]
		}
	}
	return nil
}

var placesByName = sync.OnceValue(func() map[string][]place {
	places := map[string][]place{}
	var collect func(s *schema, at place)
	collect = func(s *schema, at place) {
		if s.item != nil {
			collect(s.item, place{at.kind, at.path + "[]"})
		}
		for _, name := range slices.Sorted(maps.Keys(s.fields)) {
			places[fold(name)] = append(places[fold(name)], at.child(name))
			collect(s.fields[name], at.child(name))
		}
	}
	for _, kind := range []string{clusterKind, initKind, joinKind} {
		collect(schemas[kind], place{kind: kind})
	}
	return places
})

// otherHomes places the fields that people bring from older APIs and from other components.
var otherHomes = map[string]string{
	"timeoutforcontrolplane":     "timeouts." + healthCheckTimeout + " in InitConfiguration",
	"api":                        "localAPIEndpoint in InitConfiguration",
	"apiendpoint":                "localAPIEndpoint in InitConfiguration",
	"apiservercertsans":          "apiServer.certSANs in ClusterConfiguration",
	"apiserverextraargs":         "apiServer.extraArgs in ClusterConfiguration",
	"apiserverextravolumes":      "apiServer.extraVolumes in ClusterConfiguration",
	"controllermanagerextraargs": "controllerManager.extraArgs in ClusterConfiguration",
	"schedulerextraargs":         "scheduler.extraArgs in ClusterConfiguration",
	"nodename":                   "nodeRegistration.name in InitConfiguration",
	"podnetworkcidr":             "networking.podSubnet in ClusterConfiguration",
	"servicecidr":                "networking.serviceSubnet in ClusterConfiguration",
	"cgroupdriver":               "cgroupDriver in KubeletConfiguration",
	"failswapon":                 "failSwapOn in KubeletConfiguration",
	"maxpods":                    "maxPods in KubeletConfiguration",
	"mode":                       "mode in KubeProxyConfiguration",
}

var wordSeparators = strings.NewReplacer("-", "", "_", "")

func fold(name string) string { return strings.ToLower(wordSeparators.Replace(name)) }

// oneSlipApart reports whether two words differ only in a run of at most two letters.
func oneSlipApart(a, b string) bool {
	if len(a) < 5 {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 2 && len(b) <= 2
}
