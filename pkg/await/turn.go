package await

import "sync"

// Mutex is a sync.Mutex for holding across a call to the cluster. It waits on a channel, since the clock of
// testing/synctest stands still for as long as anyone waits for a sync.Mutex.
type Mutex struct {
	setUp sync.Once
	held  chan struct{}
}

// Lock waits until the mutex is free.
func (m *Mutex) Lock() {
	m.setUp.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock frees the mutex. It must follow a Lock.
func (m *Mutex) Unlock() { <-m.held }

// OnceValue is sync.OnceValue for a function that calls the cluster.
func OnceValue[T any](get func() T) func() T {
	var turn Mutex
	once := sync.OnceValue(get)
	return func() T {
		turn.Lock()
		defer turn.Unlock()
		return once()
	}
}

// OnceValues is sync.OnceValues for a function that calls the cluster.
func OnceValues[T, U any](get func() (T, U)) func() (T, U) {
	var turn Mutex
	once := sync.OnceValues(get)
	return func() (T, U) {
		turn.Lock()
		defer turn.Unlock()
		return once()
	}
}
