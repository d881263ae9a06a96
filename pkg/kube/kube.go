// Package kube makes the usual calls to the API, each retried across restarts of the API server.
package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Getter is a typed client of one resource, such as client.CoreV1().Nodes().
type Getter[T any] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
}

// Deleter is a typed client of one resource.
type Deleter interface {
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Get reads one object.
func Get[T any](ctx context.Context, from Getter[T], name string) (T, error) {
	return retry.Value(ctx, func(ctx context.Context) (T, error) { return from.Get(ctx, name, metav1.GetOptions{}) })
}

// Delete deletes one object. It is no error if the object is gone, as it is when a reply was lost.
func Delete(ctx context.Context, from Deleter, name string, options metav1.DeleteOptions) error {
	err := retry.Call(ctx, func(ctx context.Context) error { return from.Delete(ctx, name, options) })
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Each visits the items of a list that may be long, a page at a time.
func Each[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error),
	options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return retry.Value(ctx, func(ctx context.Context) (List, error) { return list(ctx, options) })
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, options, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("the list holds a %T", object)
		}
		visit(item)
		return nil
	})
}
