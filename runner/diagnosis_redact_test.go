package runner_test

import (
	"strings"
	"testing"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestSecretsAreHiddenHoweverTheyArePrinted(t *testing.T) {
	long := strings.Repeat("0123456789", 9) + "end"
	for _, tt := range []struct {
		name          string
		env           transport.Env
		printed, want string
	}{
		{"short values stay", transport.Env{"A": "1"}, "step 1", "step 1"},
		{"overlapping", transport.Env{"A": "abcdef", "B": "defghi"}, "<abcdefghi>", "<<redacted>>"},
		{"not yet all printed", transport.Env{"A": "hunter2hunter3"}, "key=hunter2hun", "key=<redacted>"},
		{"cut by the window", transport.Env{"A": long}, strings.Repeat(long, 20) + ".", "<redacted>."},
		{"longer than the window", transport.Env{"A": "(" + strings.Repeat(long, 30) + ")"}, "(" + strings.Repeat(long, 20), "<redacted>"},
		{"lines, through a terminal", transport.Env{"A": "first line\nsecond line\n"}, "first line\r\nsecond line\r\n", "<redacted>"},
		{"already escaped", transport.Env{"A": "tab\there"}, `a tab\there.`, "a <redacted>."},
	} {
		t.Run(tt.name, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.fleet.On("*", "print", mem.Reply(tt.printed), mem.Hang())
				c := s.client()
				s.begin(s.Context(), c, s.web, runner.Command{Shell: "print", Env: tt.env})
				wantSame(s, "the last line", activityOn(c, "web").LastLine, tt.want)
			})
		})
	}
}
