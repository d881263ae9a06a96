//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	probeInterval = 100 * time.Millisecond
	probeTimeout  = 5 * time.Second
	probeSlow     = time.Second
	probedPath    = "/api/v1/namespaces/default"
)

// ProbeResult is what a client of the API endpoint would have felt.
type ProbeResult struct {
	Total  int
	Failed int      // refused, not answered in 5 s, or answered with no success
	Slow   int      // answered, but after more than 1 s
	Errors []string // one for each failure, with its time since the start
}

// Probe reads from the API endpoint ten times a second until stop is called or ctx ends. Each read is linearizable,
// uses a new connection and is never retried. stop waits for the reads under way, and may be called again.
func (c *Cluster) Probe(ctx context.Context) (stop func() ProbeResult) {
	tlsConfig, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return func() ProbeResult { return ProbeResult{Total: 1, Failed: 1, Errors: []string{err.Error()}} }
	}
	client := &http.Client{
		Timeout:   probeTimeout,
		Transport: &http.Transport{DialContext: c.Dial, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
	}
	return probe(ctx, client, "https://"+c.Endpoint()+probedPath)
}

func probe(ctx context.Context, client *http.Client, url string) func() ProbeResult {
	return repeat(ctx, probeInterval, func(ctx context.Context, _ int) error { return get(ctx, client, url) })
}

// repeat makes a numbered request at each interval, whether or not the last has ended.
func repeat(ctx context.Context, interval time.Duration, request func(context.Context, int) error) func() ProbeResult {
	var (
		mu     sync.Mutex
		result ProbeResult
		reads  sync.WaitGroup
		start  = time.Now()
	)
	read := func(number int) {
		began := time.Now()
		err := request(context.WithoutCancel(ctx), number) // stopping must not fail the reads under way
		took := time.Since(began)
		mu.Lock()
		defer mu.Unlock()
		result.Total++
		if err != nil {
			result.Failed++
			result.Errors = append(result.Errors, fmt.Sprintf("at %.1fs: %v", began.Sub(start).Seconds(), err))
		} else if took > probeSlow {
			result.Slow++
		}
	}
	probing, cancel := context.WithCancel(ctx)
	reads.Go(func() {
		ticks := time.Tick(interval)
		for number := 0; ; number++ {
			reads.Go(func() { read(number) })
			select {
			case <-probing.Done():
				return
			case <-ticks:
			}
		}
	})
	return func() ProbeResult {
		cancel()
		reads.Wait()
		return result
	}
}

func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return send(client, request)
}

func send(client *http.Client, request *http.Request) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s: %.200s", response.Status, body)
	}
	return err
}
