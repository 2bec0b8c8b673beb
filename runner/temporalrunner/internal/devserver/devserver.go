// Package devserver runs "temporal server start-dev" on loopback, for the tests, the
// benchmark and the example.
package devserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/inhaul/inhaul/runner/temporalrunner/internal/child"
)

// ErrMissing says that the temporal program is not installed.
var ErrMissing = errors.New(`the Temporal CLI is neither on PATH nor in the tools directory; "make tools" installs it`)

// A Server is a development server with no web UI.
type Server struct {
	// Addr is its "address:port".
	Addr string

	program, database string
	process           *child.Process
}

// find looks on PATH, and then where scripts/install-tools.sh puts the program.
func find() (string, error) {
	cache := os.Getenv("XDG_CACHE_HOME")
	if home, err := os.UserHomeDir(); cache == "" && err == nil {
		cache = filepath.Join(home, ".cache")
	}
	dirs := []string{"/opt/inhaul-tools", filepath.Join(cache, "inhaul-tools")}
	if dir := os.Getenv("INHAUL_TOOLS"); dir != "" {
		dirs = []string{dir}
	}
	program, err := exec.LookPath("temporal")
	for i := 0; err != nil && i < len(dirs); i++ {
		program, err = exec.LookPath(filepath.Join(dirs[i], "temporal", "bin", "temporal"))
	}
	if err != nil {
		return "", ErrMissing
	}
	return program, nil
}

// Start starts a server on a free port and returns once it answers. It keeps its
// state in the database file, or in memory if that is empty.
func Start(ctx context.Context, database string) (*Server, error) {
	program, err := find()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: listener.Addr().String(), program: program, database: database}
	if err := listener.Close(); err != nil {
		return nil, err
	}
	return s, s.Revive(ctx)
}

// Kill ends the server at once. It may be called again.
func (s *Server) Kill() { s.process.Kill() }

// Revive starts a server that was killed, on the same port and database.
func (s *Server) Revive(ctx context.Context) (err error) {
	ip, port, _ := net.SplitHostPort(s.Addr)
	cmd := exec.Command(s.program, "server", "start-dev", "--headless", "--ip", ip, "--port", port, "--log-level", "error",
		"--disable-config-file", "--disable-config-env",
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false") // which would call its maker
	if s.database != "" {
		cmd.Args = append(cmd.Args, "--db-filename", s.database)
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if s.process, err = child.Start(cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if err = s.probe(ctx); err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ctx.Done():
		case <-s.process.Exited:
		}
		s.Kill()
		return fmt.Errorf("the development server did not start: %w\n%s", err, &output)
	}
}

func (s *Server) probe(ctx context.Context) error {
	// A refused port would send gRPC into its backoff.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	c, err := Dial(ctx, s.Addr)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace})
	return err
}

// Dial returns a client that logs nothing, and whose name says nothing of this machine.
func Dial(ctx context.Context, addr string) (client.Client, error) {
	return client.DialContext(ctx, client.Options{HostPort: addr, Identity: "inhaul", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
}
