package matrix_test

import (
	"testing"

	"github.com/inhaul/inhaul/internal/testing/deploytest"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func (h host) testFSAndLock(t *testing.T) {
	tg := deploytest.Target{Runner: h.client, Host: h.target, Dir: "/tmp", ASCII: h.options.BinSh == lab.Yash}
	deploytest.FS(t, tg)
	t.Run("Model", func(t *testing.T) { deploytest.Model(t, tg, 1) })
	deploytest.Lock(t, tg, func() *runner.Client {
		client, err := runner.New(runner.WithTransport(h.driver), runner.WithGrace(grace))
		must(t, err)
		return client
	})
}
