package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Permission is a set of verbs on a resource such as "pods/exec". An empty Namespace is the whole cluster.
type Permission struct {
	Verbs                            []string
	Group, Resource, Namespace, Name string
}

const serverStartPatience = 10 * time.Second

// MissingPermissions returns the needed permissions that the user lacks, each with only the verbs denied.
func MissingPermissions(ctx context.Context, client kubernetes.Interface, needed []Permission) ([]Permission, error) {
	allowed := make([][]bool, len(needed))
	group, ctx := errgroup.WithContext(ctx)
	for i, permission := range needed {
		allowed[i] = make([]bool, len(permission.Verbs))
		for j, verb := range permission.Verbs {
			group.Go(func() error {
				began := time.Now()
				return retry.Until(ctx, func(ctx context.Context) (err error) {
					allowed[i][j], err = can(ctx, client, verb, permission)
					// Every user may ask this, but not of an API server that is starting, as after a reboot.
					if apierrors.IsForbidden(err) && time.Since(began) < serverStartPatience {
						return err
					}
					return retry.Permanent(err)
				})
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("asking the cluster for your permissions: %w", err)
	}
	var missing []Permission
	for i, permission := range needed {
		var denied []string
		for j, verb := range permission.Verbs {
			if !allowed[i][j] {
				denied = append(denied, verb)
			}
		}
		permission.Verbs = denied
		if len(denied) > 0 {
			missing = append(missing, permission)
		}
	}
	return missing, nil
}

func can(ctx context.Context, client kubernetes.Interface, verb string, permission Permission) (bool, error) {
	resource, subresource, _ := strings.Cut(permission.Resource, "/")
	review, err := retry.Value(ctx, func(ctx context.Context) (*authorizationv1.SelfSubjectAccessReview, error) {
		return client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Group: permission.Group, Resource: resource, Subresource: subresource,
				Namespace: permission.Namespace, Name: permission.Name,
			}},
		}, metav1.CreateOptions{})
	})
	return err == nil && review.Status.Allowed, err
}
