// Package api is a Kubernetes API server in memory, for tests under testing/synctest.
//
// It serves every built-in kind to a real clientset through an http.RoundTripper, starts no goroutine and opens no
// socket. It has no controllers, and neither defaults nor validates objects beyond what cpjoin relies on.
package api

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Server is one cluster's API. Set its fields before the first request. None is called under a lock.
type Server struct {
	// Up reports whether an API server takes requests. Nil means always.
	Up func() bool
	// Allow answers access reviews and forbids requests. Nil allows all.
	Allow func(authorizationv1.ResourceAttributes) bool
	// Admit may change or refuse an object that a request creates, updates or patches.
	Admit func(Request, runtime.Object) error
	// Proxy answers for a kubelet. The path has no leading slash.
	Proxy func(r Request, node, path string) (status int, body []byte)
	// Other answers what is no stored object, such as /readyz or a pod's log. Nil gives 404.
	Other func(Request) (status int, body []byte)
	// ListByAge lists objects in the order of their creation, so that random names cannot decide it.
	ListByAge bool
	// Skew is how far the server's clock is ahead of its clients'.
	Skew time.Duration

	mutex     sync.Mutex
	version   string
	revision  uint64
	serial    int
	objects   map[*kind]map[key]*entry
	shelves   map[shelf]map[key]*entry
	history   []change
	watchers  []*watcher
	pages     map[string]page
	observers []func(old, now runtime.Object)
}

// New returns an empty API of a Kubernetes version such as "v1.33.4".
func New(version string) *Server {
	return &Server{
		version: version, revision: 1, objects: map[*kind]map[key]*entry{}, shelves: map[shelf]map[key]*entry{},
		pages: map[string]page{},
	}
}

// SetVersion changes what /version says.
func (s *Server) SetVersion(version string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.version = version
}

// Observe has a function called after every write, by the writer. old is nil for a creation, and now for a deletion.
// It may write in turn, but must not change the objects that it is given.
func (s *Server) Observe(observer func(old, now runtime.Object)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.observers = append(s.observers, observer)
}

// OnChange is Observe in a watch's terms.
func (s *Server) OnChange(observer func(watch.EventType, runtime.Object)) {
	s.Observe(func(old, now runtime.Object) {
		switch {
		case old == nil:
			observer(watch.Added, now)
		case now == nil:
			observer(watch.Deleted, old)
		default:
			observer(watch.Modified, now)
		}
	})
}

// Config is for one client, whose requests pass through hook. The hook may be nil.
// A copy that drops the transport, as rest.AnonymousClientConfig does, is refused unless Dial is replaced.
func (s *Server) Config(hook Hook) *rest.Config {
	return &rest.Config{
		Host:           "https://sim.invalid:6443",
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:            -1,
		UserAgent:      "cpjoin",
		WarningHandler: rest.NoWarnings{},
		WrapTransport:  func(http.RoundTripper) http.RoundTripper { return s.Transport(hook) },
		Dial:           func(context.Context, string, string) (net.Conn, error) { return nil, ErrRefused },
		Proxy:          func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

// Client is a clientset for Config(hook).
func (s *Server) Client(hook Hook) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(s.Config(hook))
}

// now has the whole seconds of an API timestamp.
func (s *Server) now() time.Time { return time.Now().Add(s.Skew).Truncate(time.Second) }

func (s *Server) nextSerial() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.serial++
	return s.serial
}
