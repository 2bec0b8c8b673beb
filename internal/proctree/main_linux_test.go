package proctree_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestMain(m *testing.M) {
	if mode := os.Getenv(proctree.CallerVar); mode != "" {
		actAsCaller(mode == "tied")
	}
	proctree.Isolate = func(t *testing.T, pid1 bool) bool { return lab.Isolate(t, lab.Isolation{PID1: pid1}) }
	proctree.IsolateAsUser = func(t *testing.T) bool {
		return lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: lab.SudoNoPassword})
	}
	lab.Main(m)
}

// actAsCaller starts a child, prints its pid and waits to be killed.
func actAsCaller(tied bool) {
	var opts []proctree.Option
	if tied {
		opts = append(opts, proctree.DieWithCaller())
	}
	tree, err := proctree.Start(exec.Command("sleep", "60"), opts...)
	if err != nil {
		panic(err)
	}
	fmt.Println(tree.Pid())
	<-tree.Exited()
	os.Exit(0)
}
