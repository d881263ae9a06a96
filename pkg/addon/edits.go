package addon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// filledIn holds the fields that the API server or a controller adds to kubeadm's objects, each with the value that is
// no edit. An empty one stands for any.
var filledIn = map[string]string{
	"progressDeadlineSeconds": "600", "revisionHistoryLimit": "10", "terminationGracePeriodSeconds": "30",
	"maxSurge": "25%", "rollingUpdate": "map[maxSurge:0 maxUnavailable:1]", "defaultMode": "420",
	"restartPolicy": "Always", "schedulerName": "default-scheduler", "dnsPolicy": "ClusterFirst", "serviceAccount": "",
	"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
	"periodSeconds": "10", "timeoutSeconds": "1", "successThreshold": "1", "failureThreshold": "3",
	"clusterIPs": "", "ipFamilies": "", "ipFamilyPolicy": "SingleStack", "internalTrafficPolicy": "Cluster",
	"sessionAffinity": "None",
	"type":            "ClusterIP", "apiVersion": "v1", "apiGroup": "", "secrets": "", hashAnnotation: "",
	restartedAt:                         "",
	"deployment.kubernetes.io/revision": "", "deprecated.daemonset.template.generation": "",
	"kubectl.kubernetes.io/last-applied-configuration": "",
}

// edits names the fields in which an object differs from kubeadm's default. It gives no values, which may be secret.
func edits(stock, object Object) []string {
	found := differences("", map[string]any(stock), map[string]any(object.content()))
	for i := range found {
		found[i] = strings.TrimPrefix(found[i], ".")
	}
	return slices.Compact(found)
}

func differences(path string, stock, value any) []string {
	if same(stock, value) || stock == nil && value == "" {
		return nil
	}
	var found []string
	switch value := value.(type) {
	case map[string]any:
		defaults, _ := stock.(map[string]any)
		names := maps.Clone(value)
		maps.Copy(names, defaults)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			usual, known := filledIn[name]
			if defaults[name] != nil || !known || usual != "" && usual != fmt.Sprint(value[name]) {
				found = append(found, differences(path+"."+name, defaults[name], value[name])...)
			}
		}
		if stock == nil && len(found) > 1 {
			return []string{path}
		}
		return found
	case []any:
		defaults, _ := stock.([]any)
		for _, item := range slices.Concat(value, defaults) {
			before, after := match(defaults, item), match(value, item)
			if before == nil || after == nil {
				return []string{path}
			}
			found = append(found, differences(path+"["+identity(item)+"]", before, after)...)
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	return []string{path}
}
