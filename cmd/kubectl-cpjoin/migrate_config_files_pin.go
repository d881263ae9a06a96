package main

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/configfile"
)

// targetMinor is the minor of --kubernetes-version, or 0 without it.
func (f *fileMigration) targetMinor() (uint, error) {
	if f.kubernetesVersion == "" {
		return 0, nil
	}
	target, err := version.ParseGeneric(f.kubernetesVersion)
	switch {
	case err != nil || target.Major() != 1:
		return 0, fmt.Errorf("--kubernetes-version is %q; give a version such as 1.34 or v1.34.3", f.kubernetesVersion)
	case target.Minor() < configfile.FirstMinor:
		return 0, fmt.Errorf("--kubernetes-version is %s, but v1beta4 needs kubeadm 1.%d; keep the files as they are "+
			"until you upgrade", f.kubernetesVersion, configfile.FirstMinor)
	}
	return target.Minor(), nil
}

// honourPin takes back a file's conversion where it would reach a version that cannot use it.
func (f *fileMigration) honourPin(file *migratedFile) {
	pin := file.Pin
	if pin == nil {
		return
	}
	about := func(format string, args ...any) string {
		return configfile.Warning{File: file.name, Line: pin.Line, Message: fmt.Sprintf(format, args...)}.String()
	}
	switch {
	case pin.Live:
		// What is printed may be piped back into the cluster.
		f.say("warning: %s", about("[%s] this ConfigMap stays as it is: %s; the upgrade to 1.%d converts it",
			check.ConfigKeptOld, pin.Reason, pin.Needs))
	case f.target >= pin.Needs:
		f.say("warning: %s", about("%s; raise the version in this file before you use it", pin.Reason))
		return
	case !f.inPlace:
		f.say("warning: %s", about("%s; raise its version before you use the result", pin.Reason))
		return
	default:
		f.left++
		f.say("error: %s", about("not rewritten: %s; raise its version, or pass --kubernetes-version with the one "+
			"that you are going to", pin.Reason))
	}
	file.Output, file.Changed, file.StillOld = file.content, false, true
}
