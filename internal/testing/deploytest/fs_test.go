package deploytest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func second[T any](_ T, err error) error { return err }

func TestWalkTakesFewCommands(t *testing.T) {
	fleet := memtransport.New()
	for i := range 400 {
		fleet.WriteFile("web", fmt.Sprintf("/srv/%d/sub%s/%d/file", i%20, []string{"", " x", "-"}[i%3], i), nil, 0o644)
	}
	fsys := runner.NewFS(t.Context(), newClient(t, fleet), web, "/srv")
	walk := func(walkDir func(string, fs.WalkDirFunc) error) (names []string, commands int) {
		before := len(fleet.Calls())
		must(t, walkDir(".", func(name string, e fs.DirEntry, err error) error {
			if names = append(names, name); name == "1" || strings.HasSuffix(name, "sub x") {
				return fs.SkipDir
			}
			return errors.Join(err, second(e.Info()))
		}))
		return names, len(fleet.Calls()) - before
	}
	want, slow := walk(func(root string, fn fs.WalkDirFunc) error { return fs.WalkDir(fsys, root, fn) })
	got, fast := walk(fsys.WalkDir)
	t.Logf("%d names: %d commands by fs.WalkDir, %d by the method", len(want), slow, fast)
	if !slices.Equal(got, want) || len(want) < 500 || fast > 8 {
		t.Errorf("%d commands gave %d names, want %d", fast, len(got), len(want))
	}
}

func TestWalkGoesAroundADeadMountThatItSkips(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		fleet.WriteFile("web", "/srv/a/file", nil, 0o644)
		fleet.WriteFile("web", "/srv/dead/file", nil, 0o644)
		fleet.On("*", "*inhaul-fs list */srv/dead*", memtransport.Hang())
		var names []string
		must(t, runner.NewFS(t.Context(), newClient(t, fleet), web, "/srv").WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
			if names = append(names, name); name == "dead" {
				return fs.SkipDir
			}
			return err
		}))
		if fmt.Sprint(names) != "[. a a/file dead]" {
			t.Errorf("got %v", names)
		}
	})
}

func TestBadInputReachesNoHost(t *testing.T) {
	fleet := memtransport.New()
	r := newClient(t, fleet)
	fsys := runner.NewFS(t.Context(), r, web, "/srv")
	for i, err := range []error{
		second(fsys.Stat("/etc")), second(fsys.ReadFile("../etc")), second(fsys.ReadDir("")), second(fsys.Open("a\x00")),
		fsys.RemoveAll("."), fsys.RemoveAll(""), fsys.Remove("a/"), fsys.Rename("a", ".."), fsys.Symlink("", "a"), fsys.WriteFile("../a", nil, 0),
		fsys.Chmod("a", 0o4755), fsys.Chown("a", "", ""), fsys.Chown("a", "--reference=b", ""), fsys.Chown("a", "b:c", ""),
		runner.NewFS(t.Context(), r, web, "").RemoveAll("etc"),
		second(runner.Lock(t.Context(), r, web, "")), second(runner.Lock(t.Context(), r, web, "../a")),
		second(runner.Lock(t.Context(), r, web, "a", runner.WithLockDir("tmp"))),
		second(runner.Lock(t.Context(), r, web, "a", runner.WithLockTimeout(-1))),
	} {
		if !errors.Is(err, transport.ErrConfig) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	if calls := fleet.Calls(); len(calls) > 0 {
		t.Errorf("the host got %v", calls)
	}
}

// A wrapper is a Runner with another Run.
type wrapper struct {
	runner.Runner
	run func(context.Context, runner.Command) (runner.Result, error)
}

func (w wrapper) Run(ctx context.Context, _ inventory.Host, cmd runner.Command) (runner.Result, error) {
	return w.run(ctx, cmd)
}

func TestWrappers(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet) {
		r := newClient(t, fleet)
		use := func(w wrapper) (fsErr, lockErr error) {
			lock, lockErr := runner.Lock(t.Context(), w, web, "deploy")
			if lockErr == nil {
				lockErr = lock.Unlock()
			}
			return runner.NewFS(t.Context(), w, web, "/srv").MkdirAll("app", 0o755), lockErr
		}
		var seen []string
		must(t, errors.Join(use(wrapper{r, func(ctx context.Context, cmd runner.Command) (runner.Result, error) {
			seen = append(seen, strings.Join(cmd.Args[3:], " "))
			must(t, second(runner.Ping(ctx, r, web)))
			return r.Run(ctx, web, cmd)
		}})))
		if want := []string{"inhaul-lock deploy /tmp", "inhaul-fs mkdirall /srv/app 00755"}; !slices.Equal(seen, want) {
			t.Errorf("the wrapper saw %q", seen)
		}

		fsErr, lockErr := use(wrapper{r, func(context.Context, runner.Command) (runner.Result, error) { return runner.Result{}, nil }})
		if !errors.Is(fsErr, transport.ErrProtocol) || !errors.Is(lockErr, transport.ErrConfig) {
			t.Errorf("a wrapper that runs nothing gives %v, and %v", fsErr, lockErr)
		}

		_, lockErr = use(wrapper{r, func(_ context.Context, cmd runner.Command) (runner.Result, error) {
			return r.Run(t.Context(), web, cmd)
		}})
		if !errors.Is(lockErr, transport.ErrConfig) {
			t.Errorf("a wrapper that drops the context gives %v", lockErr)
		}
		must(t, errors.Join(use(wrapper{r, func(ctx context.Context, cmd runner.Command) (runner.Result, error) { return r.Run(ctx, web, cmd) }})))
	})
}

func TestRealFiles(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword})
	s.MustRun(t, `set -e; mkdir -m 700 /tmp/private; echo secret >/tmp/private/key; mkdir -m 711 /tmp/unlisted; mkfifo /tmp/fifo
		truncate -s 5G /tmp/huge; echo end >>/tmp/huge; mkdir /tmp/many; cd /tmp/many; seq 450 | xargs touch; touch "$(printf '\377')"`)
	r, host := newClient(t, sshDriver(t, s)), s.Host("web")
	host.Become.Password = inventory.NewSecret(lab.DefaultPassword)
	user := runner.NewFS(t.Context(), r, host, "/")
	root := runner.NewFS(t.Context(), r, host, "/", runner.WithFSBecomeUser("root"))

	for what, c := range map[string]struct{ got, want error }{
		"read":           {second(user.ReadFile("tmp/private/key")), fs.ErrPermission},
		"read of shadow": {second(user.ReadFile("etc/shadow")), fs.ErrPermission},
		"list":           {second(user.ReadDir("tmp/private")), fs.ErrPermission},
		"list without r": {second(user.ReadDir("tmp/unlisted")), fs.ErrPermission},
		"remove":         {user.RemoveAll("tmp/many"), fs.ErrPermission},
		"link":           {user.Symlink("x", "etc/x"), fs.ErrPermission},
		"chown":          {user.Chown("home/lab", "root", ""), fs.ErrPermission},
		"no such user":   {root.Chown("tmp/huge", "nobody-at-all", ""), transport.ErrFile},
		"FIFO":           {second(user.ReadFile("tmp/fifo")), transport.ErrFile},
		"device":         {second(user.ReadFile("dev/zero")), transport.ErrFile},
		"huge":           {second(user.ReadFile("tmp/huge")), transport.ErrTooLarge},
		"another device": {root.Rename("tmp/fifo", "dev/fifo"), syscall.EXDEV},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", what, c.got, c.want)
		}
	}
	if entries, err := user.ReadDir("tmp/many"); err != nil || len(entries) != 451 {
		t.Errorf("got %d entries, %v", len(entries), err)
	}
	if status, err := user.ReadFile("proc/1/status"); err != nil || !strings.Contains(string(status), "Pid:") {
		t.Errorf("got %q, %v", status, err)
	}
	if err := second(runner.NewFS(t.Context(), r, host, "~").Stat(".")); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "not expanded") {
		t.Errorf("got %v", err)
	}
	must(t, runner.NewFS(t.Context(), r, host, "-new").MkdirAll("a", 0o755))
	must(t, second(user.Stat("home/lab/-new/a")))

	huge, err := user.Open("tmp/huge")
	must(t, err)
	end := make([]byte, 4)
	if _, err := huge.(io.ReaderAt).ReadAt(end, 5<<30); err != nil || string(end) != "end\n" {
		t.Errorf("got %q, %v", end, err)
	}

	must(t, root.WriteFile("tmp/private/new", []byte("x"), 0o600))
	must(t, root.Chown("tmp/private/new", lab.OtherUser, "54321"))
	info, err := root.Stat("tmp/private/new")
	if want := (runner.FileOwner{User: lab.OtherUser, UID: lab.OtherUID, GID: 54321}); err != nil || info.Sys() != want {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestALinkIsNeverMissing(t *testing.T) {
	t.Parallel()
	// busybox's ln -sf removes the link first.
	s := lab.Start(t, lab.Options{BinSh: lab.Ash, Tools: lab.Busybox})
	fsys := runner.NewFS(t.Context(), newClient(t, sshDriver(t, s)), s.Host("web"), "/tmp")
	must(t, errors.Join(fsys.Mkdir("0", 0o755), fsys.Mkdir("1", 0o755), fsys.Symlink("0", "current")))
	switched := make(chan error)
	go func() {
		var err error
		for i := 1; i <= 20 && err == nil; i++ {
			err = fsys.Symlink(fmt.Sprint(i%2), "current")
		}
		switched <- err
	}()
	for link := s.Path("/tmp") + "/current"; ; {
		select {
		case err := <-switched:
			must(t, err)
			return
		default:
			if _, err := os.Readlink(link); err != nil {
				t.Fatal(err, <-switched)
			}
		}
	}
}

func TestADeadMountCostsALimit(t *testing.T) {
	t.Parallel()
	lab.Need(t, "sshfs")
	if _, err := os.Stat("/dev/fuse"); err != nil {
		lab.Check(t, errors.Join(lab.ErrUnavailable, err))
	}
	s := lab.Start(t, lab.Options{Files: map[string]string{"/tmp/server": "#!/bin/sh\necho $$ >/tmp/server.pid\nexec /usr/lib/openssh/sftp-server\n"}})
	s.MustRun(t, `set -e; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
		mkdir /tmp/dead
		sshfs -o ssh_command=/tmp/server,allow_other nowhere:/usr /tmp/dead >/dev/null 2>&1
		kill -STOP "$(cat /tmp/server.pid)"`)
	defer s.MustRun(t, `kill -KILL "$(cat /tmp/server.pid)"`) // which frees what is stuck
	fsys := runner.NewFS(t.Context(), newClient(t, sshDriver(t, s)), s.Host("web"), "/tmp/dead", runner.WithFSLimits(runner.Limits{Idle: 3 * time.Second}))

	for _, err := range []error{second(fsys.ReadDir("lib")), fsys.WriteFile("file", nil, 0)} {
		e := transport.ErrorOf(err)
		if e == nil || e.Kind != transport.ErrIdle || e.Option != "WithFSLimits" || e.Diagnosis == nil || !strings.Contains(e.Diagnosis.Detail, "/tmp/dead") {
			t.Errorf("got %v", err)
		}
	}
}
