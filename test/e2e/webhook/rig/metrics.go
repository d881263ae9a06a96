//go:build e2e && linux

package rig

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Replicas returns the server's pods.
func (r *Rig) Replicas(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := r.Client().CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/component=server",
	})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// Metric adds up, over all replicas, the series of this name that have every one of the labels, each as name="value".
func (r *Rig) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	pods, err := r.Replicas(ctx)
	if err != nil {
		return 0, err
	}
	var sum float64
	for _, pod := range pods {
		text, err := r.Client().CoreV1().Pods(Namespace).ProxyGet("http", pod.Name, "8080", "/metrics", nil).DoRaw(ctx)
		if err != nil {
			return 0, err
		}
		sum += Sum(string(text), name, labels...)
	}
	return sum, nil
}

// AwaitMetric waits until Metric gives want.
func (r *Rig) AwaitMetric(t testing.TB, want float64, name string, labels ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s%v is %v", name, labels, want), func(ctx context.Context) error {
		got, err := r.Metric(ctx, name, labels...)
		if err == nil && got != want {
			return fmt.Errorf("it is %v", got)
		}
		return err
	})
}

// Sum adds up the matching series in Prometheus's text format.
func Sum(text, name string, labels ...string) (sum float64) {
	for line := range strings.Lines(text) {
		matches := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}
