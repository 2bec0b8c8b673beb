package supervisor

import (
	"testing"

	"go.uber.org/goleak"
)

// The scripts are tested where they run: by the transports' conformance tests,
// and by the runner's on real servers.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
