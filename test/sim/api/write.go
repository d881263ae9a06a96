package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	jsonpatch "github.com/evanphx/json-patch/v5"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var errModified = errors.New(
	"the object has been modified; please apply your changes to the latest version and try again")

func (s *Server) create(r Request) (*entry, error) {
	object := r.kind.new()
	if err := r.decode(object); err != nil {
		return nil, err
	}
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), s.nextSerial()))
	}
	if object.GetResourceVersion() != "" {
		return nil, apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	}
	object.SetNamespace(r.Namespace)
	object.SetUID("")
	object.SetCreationTimestamp(metav1.Time{})
	if _, isNode := object.(*corev1.Node); !isNode {
		copyPart(object, r.kind.new(), "Status")
	}
	if pod, ok := object.(*corev1.Pod); ok {
		pod.Status.Phase = corev1.PodPending
	}
	if err := s.accept(r, nil, object); err != nil {
		return nil, err
	}
	s.noteManager(object)
	if r.DryRun && s.find(r.kind, keyOf(object)) == nil {
		return newEntry(object), nil
	}
	if !r.DryRun {
		if created, ok := s.swap(nil, object); ok {
			return created, nil
		}
	}
	return nil, apierrors.NewAlreadyExists(r.kind.resource, object.GetName())
}

// update serves a PUT or a PATCH. Like the real server, it starts again if another write comes first.
func (s *Server) update(r Request) (*entry, error) {
	for {
		old := s.find(r.kind, key{r.Namespace, r.Name})
		object, err := wanted(r, old)
		if err != nil {
			return nil, err
		}
		if err := s.accept(r, old, object); err != nil {
			return nil, err
		}
		if unchanged(old, object) {
			return old, nil
		}
		s.noteManager(object)
		result := newEntry(object)
		if r.DryRun {
			return result, nil
		}
		if grace := object.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 &&
			len(object.GetFinalizers()) == 0 {
			object = nil
		}
		if _, ok := s.swap(old, object); ok {
			return result, nil
		}
	}
}

// wanted is the object that a request would put in old's place.
func wanted(r Request, old *entry) (Object, error) {
	object := r.kind.new()
	var err error
	if r.Verb == "update" {
		err = r.decode(object)
	} else if old != nil {
		err = patch(r, old.object, object)
	}
	switch uid, version := object.GetUID(), object.GetResourceVersion(); {
	case err != nil:
		return nil, err
	case uid != "" && (old == nil || uid != old.object.GetUID()):
		return nil, apierrors.NewConflict(r.kind.resource, r.Name,
			fmt.Errorf("precondition failed: UID in precondition: %s", uid))
	case old == nil:
		return nil, apierrors.NewNotFound(r.kind.resource, r.Name)
	case object.GetName() != r.Name:
		return nil, apierrors.NewBadRequest("the name of the object does not match the name on the URL")
	case version != "" && version != old.object.GetResourceVersion():
		return nil, apierrors.NewConflict(r.kind.resource, r.Name, errModified)
	}
	if r.Subresource == "status" {
		copyPart(object, clone(old.object), "Spec")
	} else {
		copyPart(object, clone(old.object), "Status")
	}
	object.SetNamespace(r.Namespace)
	object.SetCreationTimestamp(old.object.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.object.GetDeletionTimestamp())
	object.SetDeletionGracePeriodSeconds(old.object.GetDeletionGracePeriodSeconds())
	object.SetManagedFields(old.object.GetManagedFields())
	return object, nil
}

func patch(r Request, old, into Object) error {
	document := must(json.Marshal(old))
	var err error
	switch patchType := types.PatchType(r.HTTP.Header.Get("Content-Type")); patchType {
	case types.MergePatchType:
		document, err = jsonpatch.MergePatch(document, r.body)
	case types.StrategicMergePatchType:
		document, err = strategicpatch.StrategicMergePatch(document, r.body, into)
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		operations, err = jsonpatch.DecodePatch(r.body)
		if err == nil {
			document, err = operations.Apply(document)
		}
	default:
		return apierrors.NewGenericServerResponse(http.StatusUnsupportedMediaType, "patch", r.kind.resource, r.Name,
			string(patchType), 0, false)
	}
	if err == nil {
		err = json.Unmarshal(document, into)
	}
	if err != nil {
		return apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "patch", r.kind.resource, r.Name,
			err.Error(), 0, false)
	}
	return nil
}

// accept defaults, admits and validates an object.
func (s *Server) accept(r Request, old *entry, object Object) error {
	if secret, ok := object.(*corev1.Secret); ok && secret.StringData != nil {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		for name, value := range secret.StringData {
			secret.Data[name] = []byte(value)
		}
		secret.StringData = nil
	}
	if s.Admit != nil {
		if err := s.Admit(r, object); err != nil {
			return err
		}
	}
	if problems := validate(object); len(problems) > 0 {
		return apierrors.NewInvalid(r.kind.gvk.GroupKind(), object.GetName(), problems)
	}
	s.stamp(old, object)
	return nil
}

// validate checks what cpjoin makes out of users' words: names, and the keys of a ConfigMap.
func validate(object Object) (problems field.ErrorList) {
	if kindOf(object).gvk.Group != "rbac.authorization.k8s.io" {
		for _, problem := range validation.IsDNS1123Subdomain(object.GetName()) {
			problems = append(problems, field.Invalid(field.NewPath("metadata", "name"), object.GetName(), problem))
		}
	}
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		for name := range configMap.Data {
			for _, problem := range validation.IsConfigMapKey(name) {
				problems = append(problems, field.Invalid(field.NewPath("data").Key(name), name, problem))
			}
		}
	}
	return problems
}

// noteManager keeps managedFields for Leases only, where the lock reads the time of the last write.
func (s *Server) noteManager(object Object) {
	if lease, ok := object.(*coordinationv1.Lease); ok {
		lease.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: "cpjoin", Operation: metav1.ManagedFieldsOperationUpdate, Time: new(metav1.NewTime(s.now()))},
		}
	}
}
