package rehearse

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	apiserverinstall "k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/audit"
	auditinstall "k8s.io/apiserver/pkg/apis/audit/install"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	auditvalidation "k8s.io/apiserver/pkg/apis/audit/validation"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// configDecoder knows the types of the components' configuration files.
var configDecoder = sync.OnceValue(func() runtime.Decoder {
	scheme := runtime.NewScheme()
	apiserverinstall.Install(scheme)
	auditinstall.Install(scheme)
	utilruntime.Must(schedulerv1.AddToScheme(scheme))
	return json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{
		Yaml: true, Strict: true,
	})
})

// strictSince gives the minor from which an unknown field in a kind of file keeps its component from starting.
var strictSince = map[string]kubeadm.Feature{
	"KubeSchedulerConfiguration": 0, "AuthenticationConfiguration": 0, "AuthorizationConfiguration": 0,
	"EncryptionConfiguration": kubeadm.StrictEncryptionConfig, "AdmissionConfiguration": kubeadm.StrictServerConfigs,
	"EgressSelectorConfiguration": kubeadm.StrictServerConfigs, "TracingConfiguration": kubeadm.StrictServerConfigs,
}

// schemaProblem decodes a configuration file as a component of that minor would. Its errors name fields, and no secret.
// It passes a file of any other kind.
func schemaProblem(data []byte, minor uint) error {
	object, kind, err := configDecoder().Decode(data, nil, nil)
	if nested, hasArgs := object.(runtime.NestedObjectDecoder); hasArgs && err == nil { // the scheduler's plugins
		err = nested.DecodeNestedObjects(configDecoder())
	}
	switch {
	case kind == nil || runtime.IsNotRegisteredError(err) || runtime.IsMissingKind(err) ||
		runtime.IsMissingVersion(err):
		return nil
	case runtime.IsStrictDecodingError(err):
		if since, strict := strictSince[kind.Kind]; strict && since.In(minor) {
			return fmt.Errorf("fails with a %w", err)
		}
	case err != nil:
		return fmt.Errorf("cannot be decoded: %w", err)
	}
	if written, isPolicy := object.(*auditv1.Policy); isPolicy {
		var policy audit.Policy
		if err := auditv1.Convert_v1_Policy_To_audit_Policy(written, &policy, nil); err != nil {
			return err
		}
		if problems := auditvalidation.ValidatePolicy(&policy); len(problems) > 0 {
			return fmt.Errorf("is not a valid policy: %w", problems.ToAggregate())
		}
	}
	return nil
}
