package addon

import (
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/corefile-migration/migration"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	corefileKey = "Corefile"
	restartedAt = "kubectl.kubernetes.io/restartedAt"
)

// What kubeadm added to its Corefile over the years, newest first, with the words around single spaces.
var corefileAdditions = []*regexp.Regexp{
	regexp.MustCompile(` \{ disable success \S+ disable denial \S+ \}`),
	regexp.MustCompile(` \{ max_concurrent 1000 \}`),
	regexp.MustCompile(` \{ lameduck 5s \}`),
}

// isStock reports a Corefile that this or an earlier kubeadm wrote, word for word. migration.Default is no judge
// of that: it lets any upstream pass.
func isStock(corefile, current string) bool {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	known := []string{words(current)}
	for _, addition := range corefileAdditions {
		known = append(known, addition.ReplaceAllString(known[len(known)-1], ""))
	}
	return slices.Contains(known, words(corefile))
}

// corefile moves a stock Corefile to the new default. An edited one stays byte for byte, unless the new CoreDNS
// would refuse it: the migration drops comments.
func (u Update) corefile(live, wanted, fromImage, toImage string) (string, error) {
	from, to := release(fromImage), release(toImage)
	old := u.Old.Find("kube-system/configmap/"+DNS).text("data", corefileKey)
	if live == old || isStock(live, wanted) {
		// A pinned CoreDNS may not know the new default's options.
		if u.NewRelease && to == release(u.Wanted.Find("kube-system/deployment/"+DNS).Image()) {
			return wanted, nil
		}
		return live, nil
	}
	if from == to || migration.ValidUpMigration(from, to) != nil {
		return live, nil //nolint:nilerr // the corefile check reports versions that the library does not know
	}
	notices, err := migration.Deprecated(from, to, live)
	if err != nil ||
		!slices.ContainsFunc(notices, func(n migration.Notice) bool { return n.Severity == migration.SevRemoved }) {
		return live, err
	}
	return migration.Migrate(from, to, live, false)
}

// KeepsCorefile reports the ConfigMap of an edited Corefile that stays as it is.
func (c Change) KeepsCorefile() bool {
	return slices.Contains(c.Kept, "data."+corefileKey) &&
		c.Before.text("data", corefileKey) == c.After.text("data", corefileKey)
}

// release is an image's tag without the v.
func release(image string) string { return strings.TrimPrefix(kubeadm.TagOf(image), "v") }
