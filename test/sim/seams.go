package sim

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

var errLinkCut = api.ErrReset

// cross makes a call that is over at once, with whatever fault strikes it. refusal is its answer to Fail.
func (r *Run) cross(ctx context.Context, call Call, refusal error, serve func() error) error {
	fault, err := r.arrive(ctx, call)
	if err != nil {
		return err
	}
	switch fault {
	case Fail:
		return refusal
	case Lose:
		_ = serve()
		return errLinkCut
	case Delay:
		_ = pause(ctx, silenceLimit)
		time.AfterFunc(lateness, func() { _ = serve() })
		return errLinkCut
	case Kill, Vanish:
		_ = serve()
		return r.killAndHang(fault)
	}
	return serve()
}

// apiHook is the seam at the API.
func (r *Run) apiHook(ctx context.Context, request api.Request, serve func() error) error {
	c := r.cluster
	call := Call{Name: "api " + c.describe(request)}
	return r.cross(ctx, call, apierrors.NewBadRequest(errStruck.Error()), func() (err error) {
		c.Do(func() {
			err = serve()
			if err == nil && request.Writes() && request.Resource != "leases" &&
				!strings.Contains(call.Name, "pods cpjoin-") && !strings.Contains(call.Name, operation.HistoryName) {
				r.checkOwner(call.Name)
			}
		})
		return err
	})
}

// describe names a request without the random names of cpjoin's pods, and learns which node each is for.
func (c *Cluster) describe(request api.Request) (text string) {
	name, node := request.Name, ""
	if _, selected, found := strings.Cut(request.HTTP.URL.Query().Get("fieldSelector"), "ame="); found && name == "" {
		name, _, _ = strings.Cut(selected, ",")
	}
	if request.Resource == "events" {
		name = ""
	}
	if pod := podIn(request); pod != nil {
		name, node = pod.Name, pod.Spec.NodeName
	}
	c.Do(func() {
		if node != "" {
			c.podNodes[name] = node
		}
		node = c.podNodes[name]
		if node != "" {
			name = name[:strings.LastIndex(name, "-")+1] + node
		} else if strings.HasPrefix(name, proxyName+"-") {
			name = name[:strings.LastIndex(name, "-")]
		}
	})
	request.Namespace, request.Name = "", name
	return request.String()
}

func podIn(request api.Request) *corev1.Pod {
	if request.Verb != "create" || request.Resource != "pods" || request.Subresource != "" {
		return nil
	}
	pod := &corev1.Pod{}
	must(pod, decodeInto(must(io.ReadAll(must(request.HTTP.GetBody()))), pod))
	return pod
}

func decodeInto(body []byte, pod *corev1.Pod) error {
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, pod)
	return err
}

func (c *Cluster) connectAPI() {
	c.API.ListByAge = true
	c.API.Up = func() bool { return c.serves(Endpoint) }
	c.API.Proxy = func(_ api.Request, node, path string) (int, []byte) { return c.proxy(node, path) }
	c.API.Other = func(request api.Request) (int, []byte) {
		c.violate(Unmodelled, "the request %s", request)
		return http.StatusNotFound, nil
	}
	c.API.Admit = func(api.Request, runtime.Object) error {
		if c.full {
			return apierrors.NewInternalError(rpctypes.ErrNoSpace)
		}
		return nil
	}
	c.API.OnChange(c.onAPIChange)
}
