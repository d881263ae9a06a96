package configfile

import (
	"slices"
	"time"
)

const (
	healthCheckTimeout        = "controlPlaneComponentHealthCheck"
	defaultHealthCheckTimeout = 4 * time.Minute
	defaultDiscoveryTimeout   = 5 * time.Minute
)

func checkOldTimeouts(config *value) error {
	for _, old := range []*entry{
		config.find("apiServer", "timeoutForControlPlane"), config.find("discovery", "timeout"),
	} {
		if old != nil && !old.value.isScalar() {
			return errorAt(old.line(), "%s should be a duration, such as 4m", old.key)
		}
	}
	return nil
}

func (m *migration) moveDiscoveryTimeout(join *value) {
	old := join.get("discovery").remove("timeout")
	if old == nil || old.value.isUnset() {
		return
	}
	if !setTimeout(join, "discovery", old) && !lasts(old.value, defaultDiscoveryTimeout) {
		old.leftoverComment = "replaced by timeouts.discovery"
		m.warn(old.line(), "discovery.timeout %s is dropped, because timeouts already says otherwise", old.value.text)
	}
}

// moveControlPlaneTimeout moves apiServer.timeoutForControlPlane into every Init and Join document.
func (m *migration) moveControlPlaneTimeout(configs []*value) {
	var olds []*entry
	var targets []*value
	for _, config := range configs {
		switch config.textAt("kind") {
		case initKind, joinKind:
			targets = append(targets, config)
		case clusterKind:
			if old := config.get("apiServer").remove("timeoutForControlPlane"); old != nil && !old.value.isUnset() {
				olds = append(olds, old)
			}
		}
	}
	if len(olds) == 0 {
		return
	}

	var obstacle string
	switch {
	case len(targets) == 0:
		obstacle = "there is no InitConfiguration or JoinConfiguration here to hold it"
	case slices.ContainsFunc(olds, func(old *entry) bool { return !sameDuration(old.value, olds[0].value) }):
		obstacle = "the ClusterConfiguration documents here disagree about it"
	default:
		for _, target := range targets {
			if !setTimeout(target, healthCheckTimeout, olds[0]) {
				obstacle = "timeouts in " + target.textAt("kind") + " already says otherwise"
			}
		}
	}
	for _, old := range olds {
		if obstacle != "" && !lasts(old.value, defaultHealthCheckTimeout) {
			old.leftoverComment = "now timeouts." + healthCheckTimeout + " in InitConfiguration and JoinConfiguration"
			m.warn(old.line(),
				"apiServer.timeoutForControlPlane %[1]s is dropped, because %[2]s; "+
					"to keep it, set timeouts.%[3]s: %[1]s "+
					"in the InitConfiguration and JoinConfiguration that you use", old.value.text, obstacle,
				healthCheckTimeout)
		}
	}
}

// setTimeout gives a document's timeouts the value of an old field. A value that is already there wins.
// It reports whether the document now has the old value.
func setTimeout(config *value, name string, old *entry) bool {
	timeouts := config.get("timeouts")
	if timeouts.isUnset() {
		timeouts = newMap()
		config.set(&entry{key: "timeouts", value: timeouts})
	}
	if !timeouts.is(mapShape) {
		return false
	}
	if existing := timeouts.get(name); !existing.isUnset() {
		return sameDuration(existing, old.value)
	}
	timeouts.set(&entry{key: name, value: old.value, origin: old})
	return true
}

func lasts(v *value, want time.Duration) bool {
	duration, err := time.ParseDuration(v.text)
	return err == nil && duration == want
}

func sameDuration(a, b *value) bool {
	duration, err := time.ParseDuration(a.text)
	return equal(a, b) || err == nil && lasts(b, duration)
}
