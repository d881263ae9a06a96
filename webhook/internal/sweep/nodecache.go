package sweep

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const pageSize = 250

var nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")

// newNodeInformer caches a few hundred bytes of each Node, and queues those whose annotations change.
func newNodeInformer(nodes metadata.ResourceInterface, keys queue) (cache.Store, cache.Controller) {
	return cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				return listTrimmed(ctx, nodes)
			},
			WatchFuncWithContext: nodes.Watch,
		},
		ObjectType: &metav1.PartialObjectMetadata{},
		Transform: func(object any) (any, error) {
			if node, ok := object.(*metav1.PartialObjectMetadata); ok {
				trim(node)
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: keys.addObject,
			UpdateFunc: func(old, node any) {
				if !maps.Equal(old.(metav1.Object).GetAnnotations(), node.(metav1.Object).GetAnnotations()) {
					keys.addObject(node)
				}
			},
			DeleteFunc: keys.addObject,
		},
	})
}

// listTrimmed lists the Nodes, and trims them page by page. An informer's own list holds every Node whole, managed
// fields and all, before it transforms the first; that would be this program's peak of memory.
func listTrimmed(ctx context.Context, nodes metadata.ResourceInterface) (*metav1.PartialObjectMetadataList, error) {
	all := &metav1.PartialObjectMetadataList{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := nodes.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			trim(&page.Items[i])
		}
		all.Items, all.ResourceVersion = append(all.Items, page.Items...), page.ResourceVersion
		options.Continue = page.Continue
		if options.Continue == "" {
			return all, nil
		}
	}
}

func trim(node *metav1.PartialObjectMetadata) {
	var kept map[string]string
	for _, key := range []string{kubeadm.CRISocketAnnotation, kubeadm.CRISocketMarker} {
		if value, present := node.Annotations[key]; present {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	node.ObjectMeta = metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Annotations: kept}
}
