package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

const (
	maxCommand     = 64 << 10
	longestSession = 8 * time.Hour
)

type service struct {
	client  *runner.Client
	tenants *tenants
}

// An action serves one request of a tenant. Its error becomes the response.
type action func(w http.ResponseWriter, r *http.Request, tenant string) error

func newHandler(client *runner.Client, tenants *tenants) http.Handler {
	s, mux := service{client, tenants}, http.NewServeMux()
	for pattern, act := range map[string]action{
		"POST /hosts/{host}/run":       s.run,
		"POST /hosts/{host}/terminal":  s.terminal,
		"POST /trust/{fingerprint...}": s.trust,
		"POST /revoke":                 s.revoke,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			tenant, ok := tenants.named(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
			if !ok {
				http.Error(w, "the token is unknown", http.StatusUnauthorized)
			} else if err := act(w, r, tenant); err != nil {
				refuse(w, err)
			}
		})
	}
	return mux
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if refusal, ok := errors.AsType[*sshtransport.HostKeyError](err); ok {
		status = http.StatusConflict
		w.Header().Set("Host-Key", refusal.Fingerprint()) // to be checked, and sent to /trust
	} else if errors.Is(err, runner.ErrClosed) {
		status = http.StatusServiceUnavailable
	} else if e, ok := errors.AsType[*transport.Error](err); ok && e.Kind != transport.ErrConfig {
		status = http.StatusBadGateway
	}
	http.Error(w, err.Error(), status)
}

func (s service) trust(_ http.ResponseWriter, r *http.Request, tenant string) error {
	return s.tenants.trust(tenant, r.PathValue("fingerprint"))
}

func (s service) revoke(_ http.ResponseWriter, _ *http.Request, tenant string) error {
	s.tenants.remove(tenant) // first, so that it cannot log in again
	s.client.DropIdentity(tenant)
	return nil
}

// start starts cmd. It ends with the request, so a caller who goes away leaves nothing running.
func (s service) start(r *http.Request, tenant string, cmd runner.Command) (*runner.Process, error) {
	host, err := s.tenants.host(tenant, r.PathValue("host"))
	if err != nil {
		return nil, err
	}
	return runner.Start(r.Context(), s.client, host, cmd)
}

func (s service) run(w http.ResponseWriter, r *http.Request, tenant string) error {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxCommand))
	if err != nil {
		return err
	}
	p, err := s.start(r, tenant, runner.Command{Shell: string(text), Stdin: http.NoBody, MergeStderr: true})
	if err == nil {
		stream(w, p)
	}
	return err
}

func (s service) terminal(w http.ResponseWriter, r *http.Request, tenant string) error {
	response := http.NewResponseController(w)
	if err := response.EnableFullDuplex(); err != nil {
		return err
	}
	cmd := runner.LoginShell(runner.Terminal{Type: "xterm-256color"})
	cmd.Limits.Command = longestSession
	p, err := s.start(r, tenant, cmd)
	if err != nil {
		w.Header().Set("Connection", "close") // or the server would wait for the end of the input
		return err
	}
	typed := make(chan struct{})
	go func() {
		defer close(typed)
		typeInput(r.Context(), p, r.Body)
	}()
	stream(w, p)
	_ = response.SetReadDeadline(time.Now()) // frees typeInput
	<-typed
	return nil
}

// typeInput passes on keys and sizes until input ends, and then ends the session.
func typeInput(ctx context.Context, p *runner.Process, input io.Reader) {
	defer func() { _, _ = p.Stop() }() // stream reports the outcome
	for events := json.NewDecoder(input); ; {
		var event struct {
			Keys string
			runner.Size
		}
		if events.Decode(&event) != nil {
			return
		}
		if event.Size != (runner.Size{}) {
			_ = p.Resize(ctx, event.Size) // a terminal of the wrong size is still of use
		}
		if _, err := io.WriteString(p.Stdin, event.Keys); err != nil {
			return
		}
	}
}

// stream sends p's output as it comes, and then its outcome.
func stream(w http.ResponseWriter, p *runner.Process) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", "Outcome")
	out := flushing{w}
	if _, err := out.Write(nil); err == nil {
		_, _ = io.Copy(out, p.Stdout) // Stop has the command's error, and ends it after the caller's
	}
	outcome := "ok"
	if _, err := p.Stop(); err != nil {
		e := transport.ErrorOf(err)
		outcome = fmt.Sprintf("%s, %s: %s", e.Kind, e.Effect, e)
	}
	w.Header().Set("Outcome", outcome)
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}
