package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// DebugHandler returns a handler that serves c's [Client.Snapshot] as a table, or
// as JSON if the request accepts application/json or has ?format=json. With
// ?diagnose=ID it serves that operation's [Client.Diagnose] instead.
//
// It shows host names, commands and output, and checks no identity: keep it on a
// debug port.
func DebugHandler(c *Client) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "only GET is allowed", http.StatusMethodNotAllowed)
			return
		}
		query := r.URL.Query()
		format := query.Get("format")
		if format != "" && format != "json" && format != "text" {
			http.Error(w, "format is json or text", http.StatusBadRequest)
			return
		}
		asJSON := format == "json" || format == "" && strings.Contains(r.Header.Get("Accept"), "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if asJSON {
			w.Header().Set("Content-Type", "application/json")
		}
		switch {
		case query.Has("diagnose"):
			serveDiagnosis(w, r, c, asJSON)
		case asJSON:
			writeActivitiesJSON(w, c.Snapshot())
		default:
			writeActivities(w, c.Snapshot())
		}
	})
}

func serveDiagnosis(w http.ResponseWriter, r *http.Request, c *Client, asJSON bool) {
	id, err := strconv.ParseUint(r.URL.Query().Get("diagnose"), 10, 64)
	if err != nil {
		http.Error(w, "diagnose takes an operation's ID", http.StatusBadRequest)
		return
	}
	d, err := c.Diagnose(r.Context(), id)
	switch {
	case errors.Is(err, transport.ErrTimeout):
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	case err != nil:
		http.Error(w, err.Error(), http.StatusConflict)
	case asJSON:
		_ = json.NewEncoder(w).Encode(d)
	default:
		writeDiagnosis(w, d)
	}
}

func writeDiagnosis(w io.Writer, d *transport.Diagnosis) {
	_, _ = fmt.Fprintf(w, "%s: %s\n", d.Kind, d.Detail)
	if len(d.Processes) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nPID\tPARENT\tNAME\tSTATE\tWCHAN\tFILE")
	for _, p := range d.Processes {
		_, _ = fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\t%s\n", p.PID, p.Parent, p.Name, p.State, p.Wchan, p.File)
	}
	_ = table.Flush()
}

func writeActivities(w io.Writer, all []Activity) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tHOST\tOP\tPHASE\tAGE\tQUIET\tATTEMPT\tLAST")
	for _, a := range all {
		phase, last := string(a.Phase), a.LastLine
		if a.Abandoned {
			phase = "abandoned"
		} else if a.Via != "" {
			phase += " via " + a.Via
		}
		if last == "" && a.LastError != nil {
			last = hosttext.Line(call.Reason(a.LastError))
		}
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%v\t%v\t%d\t%s\n", a.ID, a.Host, a.Op, phase,
			a.Age.Round(100*time.Millisecond), a.Quiet.Round(100*time.Millisecond), a.Attempt, last)
	}
	_ = table.Flush()
}

func writeActivitiesJSON(w io.Writer, all []Activity) {
	type row struct {
		ID        uint64          `json:"id"`
		Host      string          `json:"host"`
		Op        string          `json:"op"`
		Command   string          `json:"command,omitempty"`
		Phase     transport.Phase `json:"phase,omitempty"`
		Via       string          `json:"via,omitempty"`
		AgeMS     int64           `json:"age_ms"`
		QuietMS   int64           `json:"quiet_ms"`
		LastLine  string          `json:"last_line,omitempty"`
		Attempt   int             `json:"attempt"`
		LastError string          `json:"last_error,omitempty"`
		Abandoned bool            `json:"abandoned,omitempty"`
	}
	rows := make([]row, len(all))
	for i, a := range all {
		rows[i] = row{a.ID, a.Host, a.Op, a.Command, a.Phase, a.Via, a.Age.Milliseconds(), a.Quiet.Milliseconds(), a.LastLine, a.Attempt, "", a.Abandoned}
		if a.LastError != nil {
			rows[i].LastError = a.LastError.Error()
		}
	}
	_ = json.NewEncoder(w).Encode(rows)
}
