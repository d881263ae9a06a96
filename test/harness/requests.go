//go:build e2e && linux

package harness

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// Requests runs the plugin through a proxy, and returns the method and path of each request that it made to the API.
func (r *Rig) Requests(tb testing.TB, args ...string) (*Run, []string) {
	tb.Helper()
	transport, err := rest.TransportFor(r.pluginRESTConfig(tb))
	Must(tb, err)
	var (
		mutex    sync.Mutex
		requests []string
	)
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(&url.URL{Scheme: "https", Host: r.Endpoint()})
	}}
	address, stop, err := r.Serve(tb.Context(), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mutex.Lock()
		requests = append(requests, request.Method+" "+request.URL.Path)
		mutex.Unlock()
		proxy.ServeHTTP(w, request)
	}))
	Must(tb, err)
	defer stop()
	run := r.Plugin(tb, append(args, "--server", address)...)
	mutex.Lock()
	defer mutex.Unlock()
	return run, requests
}

// PluginCommand is for a test that reads the plugin's output while it runs.
func (r *Rig) PluginCommand(tb testing.TB, args ...string) *exec.Cmd {
	cmd := r.Command(tb.Context(), r.plugin, args...)
	cmd.Env = append(cmd.Environ(), "HOME="+r.Home, "KUBECONFIG="+r.PluginKubeconfig)
	return cmd
}
