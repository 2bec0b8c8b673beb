package sshtransport

import (
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, kind := range lab.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := lab.Start(t, lab.Options{Kind: kind})
			transporttest.Run(t, trusting(t, &s.Endpoint), s.Host("web"))
			s.WaitNoProcesses(t)
		})
	}
}
