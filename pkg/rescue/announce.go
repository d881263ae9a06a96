//go:build linux

package rescue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

func (a announcement) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path != announcementPath {
		http.NotFound(w, request)
		return
	}
	_ = json.NewEncoder(w).Encode(announcement{Node: a.Node, Revision: a.Revision})
}

// Announce tells the other members that this machine is stopped, until it is removed or put back.
func Announce(ctx context.Context) error {
	stored, err := readState(home)
	if err != nil || stored.Stopped == nil {
		return err
	}
	said := stored.Stopped.Announcement
	server := &http.Server{Addr: ":" + said.Port, Handler: said, ReadTimeout: peerTimeout}
	go func() {
		for said.holds() && ctx.Err() == nil {
			time.Sleep(pollPause)
		}
		server.Close()
	}()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const announcerUnit = "cpjoin-rescue-stopped"

func (r *Run) startAnnouncing(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// A scope runs the program from here, so it may be in a place that systemd itself cannot execute from.
	_, err = r.host.Run(ctx, host.Script{
		Name: "announce", Args: []string{announcerUnit, self, "rescue", "--announce"},
		Text: `unit=$1; shift; systemctl is-active --quiet "$unit.scope" && exit 0
env -u CPJOIN_TRY setsid -f systemd-run --quiet --collect --scope --unit "$unit" \
  --description 'cpjoin: tell the other etcd members that this one is stopped' "$@" </dev/null >/dev/null 2>&1`,
	})
	own := peer{URL: "https://localhost:" + r.state.Stopped.Announcement.Port}
	for deadline := time.Now().Add(10 * time.Second); err == nil && own.State != peerStopped; time.Sleep(pollPause) {
		if own.probe(ctx); time.Now().After(deadline) {
			return fmt.Errorf("the machine is stopped, but cannot say so on %s; "+
				"on the other machine, pass --ignore-checks member-may-start", own.URL)
		}
	}
	return err
}

func (r *Run) stopAnnouncing(ctx context.Context) error {
	_, err := r.host.Run(ctx, host.Script{
		Name: "announce", Text: `! systemctl is-active --quiet "$1" || systemctl stop "$1"`,
		Args: []string{announcerUnit + ".scope"},
	})
	return err
}
