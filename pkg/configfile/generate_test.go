package configfile

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// generator writes a random v1beta3 file in a random layout, and notes what its migration must hold.
type generator struct {
	*rand.Rand
	step     string
	comments []string
	// want has the expected v1beta4 documents, as encoding/json would decode them.
	want []jsonMap
}

type jsonMap = map[string]any

// field is a key with either a written scalar or further fields.
type field struct {
	key, scalar string
	fields      []field
}

func (g *generator) chance() bool { return g.IntN(2) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) comment() string {
	text := fmt.Sprintf("# %s <%d>", pick(g, "note", "注释", "a: {b", `it's "x"`, "😀"), len(g.comments))
	g.comments = append(g.comments, text)
	return text
}

func (g *generator) sometimesComment() string {
	if g.IntN(4) > 0 {
		return ""
	}
	return pick(g, " ", "   ") + g.comment()
}

func (g *generator) arguments(key string, into jsonMap) field {
	written, want := field{key: key}, []any{}
	for _, i := range g.Perm(g.IntN(4)) {
		name := "flag-" + strconv.Itoa(i)
		v := pick(g, [2]string{"plain", "plain"}, [2]string{`"a, #b"`, "a, #b"}, [2]string{"'it''s'", "it's"},
			[2]string{"0x1F", "0x1F"},
			[2]string{"1.10", "1.10"}, [2]string{"yes", "yes"}, [2]string{"null", ""}, [2]string{`""`, ""},
			[2]string{"é ü", "é ü"})
		written.fields = append(written.fields, field{key: name, scalar: v[0]})
		want = append(want, jsonMap{"name": name, "value": v[1]})
	}
	into[key] = want
	return written
}

func (g *generator) file() string {
	g.step = pick(g, " ", "  ", "    ")
	timeout := pick(g, "", "4m0s", "11m")
	var texts []string
	for _, i := range g.Perm(3)[:1+g.IntN(3)] {
		kind := []string{clusterKind, initKind, joinKind}[i]
		want := jsonMap{"apiVersion": currentVersion, "kind": kind}
		fields := []field{{key: "apiVersion", scalar: pick(g, oldVersions...)}, {key: "kind", scalar: kind}}
		if kind == clusterKind {
			fields = append(fields, g.cluster(want, timeout)...)
		} else {
			fields = append(fields, g.node(want)...)
		}
		g.want = append(g.want, want)
		if g.IntN(5) == 0 {
			texts = append(texts, g.flow(fields, "")+"\n")
		} else {
			texts = append(texts, g.block(fields, ""))
		}
	}
	text := strings.Join(texts, "---\n")
	for _, want := range g.want {
		if want["kind"] != clusterKind && strings.Contains(text, "timeoutForControlPlane") {
			timeoutsOf(want)[healthCheckTimeout] = timeout
		}
	}
	return text
}

func timeoutsOf(document jsonMap) jsonMap {
	if document["timeouts"] == nil {
		document["timeouts"] = jsonMap{}
	}
	return document["timeouts"].(jsonMap)
}

func (g *generator) cluster(want jsonMap, timeout string) []field {
	api, local := jsonMap{}, jsonMap{}
	want["apiServer"], want["etcd"], want["dns"] = api, jsonMap{"local": local}, jsonMap{}
	apiServer := field{key: "apiServer"}
	if g.chance() {
		apiServer.fields = append(apiServer.fields, g.arguments("extraArgs", api))
	}
	if timeout != "" {
		apiServer.fields = append(apiServer.fields, field{key: "timeoutForControlPlane", scalar: timeout})
	}
	fields := []field{
		apiServer,
		{key: "etcd", fields: []field{{key: "local", fields: []field{g.arguments("extraArgs", local)}}}},
		{key: "dns", fields: []field{{key: "type", scalar: "CoreDNS"}}},
	}
	if g.chance() {
		fields = append(fields, field{key: "useHyperKubeImage", scalar: "false"},
			field{key: "featureGates", fields: []field{{key: "PublicKeysECDSA", scalar: "true"}}})
		want["featureGates"], want["encryptionAlgorithm"] = jsonMap{}, "ECDSA-P256"
	}
	return fields
}

func (g *generator) node(want jsonMap) []field {
	registration := jsonMap{}
	want["nodeRegistration"] = registration
	written := field{key: "nodeRegistration", fields: []field{g.arguments("kubeletExtraArgs", registration)}}
	if taints := pick(g, "", "null", "[]"); taints != "" {
		written.fields = append(written.fields, field{key: "taints", scalar: taints})
		registration["taints"] = map[string]any{"null": nil, "[]": []any{}}[taints]
	}
	if want["kind"] == initKind {
		return []field{written}
	}
	want["discovery"], timeoutsOf(want)["discovery"] = jsonMap{"tlsBootstrapToken": "t"}, "90s"
	return []field{
		written,
		{key: "discovery", fields: []field{{key: "timeout", scalar: "90s"}, {key: "tlsBootstrapToken", scalar: "t"}}},
	}
}

// shuffle leaves arguments alone, since their order is part of what is wanted.
func (g *generator) shuffle(fields []field) {
	if len(fields) > 0 && strings.HasPrefix(fields[0].key, "flag-") {
		return
	}
	g.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
}

func (g *generator) block(fields []field, indent string) string {
	g.shuffle(fields)
	var text strings.Builder
	for _, f := range fields {
		if g.IntN(4) == 0 {
			text.WriteString(pick(g, "", "\n") + pick(g, "", indent, indent) + g.comment() + "\n")
		}
		text.WriteString(indent + g.key(f) + ":")
		switch {
		case f.scalar != "" && g.IntN(8) == 0:
			text.WriteString(g.sometimesComment() + "\n" + indent + g.step + f.scalar + g.sometimesComment() + "\n")
		case f.scalar != "":
			text.WriteString(" " + f.scalar + g.sometimesComment() + pick(g, "\n", " \n"))
		case len(f.fields) == 0 || g.IntN(4) == 0:
			text.WriteString(" " + g.flow(f.fields, indent+g.step) + g.sometimesComment() + "\n")
		default:
			text.WriteString(g.sometimesComment() + "\n" + g.block(f.fields, indent+g.step))
		}
	}
	return text.String()
}

func (g *generator) key(f field) string { return pick(g, f.key, f.key, f.key+" ", `"`+f.key+`"`) }

func (g *generator) flow(fields []field, indent string) string {
	g.shuffle(fields)
	gap := func() string { return pick(g, "", " ") }
	if g.chance() {
		gap = func() string { return g.sometimesComment() + "\n" + indent + g.step }
	}
	text := "{" + gap()
	for i, f := range fields {
		written := f.scalar
		if written == "" {
			written = g.flow(f.fields, indent+g.step)
		}
		text += g.key(f) + ": " + written
		if i < len(fields)-1 || g.IntN(4) == 0 {
			text += ","
		}
		text += gap()
	}
	return text + "}"
}
