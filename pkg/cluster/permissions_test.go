package cluster

import (
	"errors"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestAStartingAPIServerIsAskedAgainForPermissions(t *testing.T) {
	client, asked := fake.NewClientset(), 0
	client.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		asked++
		if asked == 1 {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no role"))
		}
		return true, &authorizationv1.SelfSubjectAccessReview{
			Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true},
		}, nil
	})
	missing, err := MissingPermissions(t.Context(), client, []Permission{{Verbs: []string{"get"}, Resource: "nodes"}})
	if err != nil || len(missing) > 0 {
		t.Errorf("got %v, %v", missing, err)
	}
}
