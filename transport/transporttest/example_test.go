package transporttest_test

import (
	"testing"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

// A driver's package needs one test for the whole contract.
func ExampleRun() {
	var driver transport.Transport // yours

	// In a test file, this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) {
		transporttest.Run(t, driver, inventory.Host{Name: "test", Address: "127.0.0.1", Port: 2222})
	}
}
