package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var (
	//go:embed script.sh
	scriptSource  string
	scriptProgram = shell.Script(scriptSource)
)

// A script travels in the environment, which leaves stdin to the script and keeps
// its text out of argument lists and logs. Systems cap each entry, and their sum.
const (
	maxScript     = 512 << 10
	maxScriptPart = 120 << 10
)

// A Script is a program in source form, for [RunScript].
type Script struct {
	// Name is its file name on the host, and stands for it in events and logs.
	// The default is "script".
	Name string
	// Source is its text, up to 512 KiB. A byte order mark is dropped, and so are
	// carriage returns if every line ends in one.
	Source string
	// Interpreter is the program and options that are given the script's path.
	// The default is what its #! line says, or else /bin/sh.
	Interpreter []string
	// Args are the script's arguments.
	Args []string

	// The rest are as in a [Command].
	Env            transport.Env
	PublicEnv      []string `json:",omitempty"`
	Dir            string
	Stdin          io.Reader `json:"-"`
	Stdout, Stderr io.Writer `json:"-"`
	BecomeUser     string
	PTY            bool
	Limits         Limits
}

// RunScript sends script to host and runs it, in one call of [Runner.Run], whose
// result it returns. While it runs the script is a file in a private temporary
// directory, which is removed however it ends. It needs no file system that allows
// execution, and where none can be written the interpreter reads it from a pipe.
//
// The command's text ends with "run_script NAME ARGS…", for a fake to match.
func RunScript(ctx context.Context, r Runner, host inventory.Host, script Script) (Result, error) {
	cmd, err := script.command()
	if err != nil {
		return Result{ExitCode: -1}, call.Refuse(host.Name, "script", err)
	}
	return r.Run(ctx, host, cmd)
}

func (s Script) command() (Command, error) {
	s.Name = cmp.Or(s.Name, "script")
	s.Source = strings.TrimPrefix(s.Source, "\ufeff")
	if strings.Count(s.Source, "\r\n") == strings.Count(s.Source, "\n") {
		s.Source = strings.ReplaceAll(s.Source, "\r\n", "\n")
	}
	if len(s.Interpreter) == 0 {
		s.Interpreter = interpreterOf(s.Source)
	}
	if err := s.validate(); err != nil {
		return Command{}, err
	}

	env := transport.Env{}
	maps.Copy(env, s.Env)
	env[programVariable] = "inhaul_dir=inhaul-script." + rand.Text() + "\n" + scriptProgram
	for part, rest := 0, s.Source; rest != ""; part++ {
		n := min(len(rest), maxScriptPart)
		env[fmt.Sprint(sourceVariable, part)], rest = rest[:n], rest[n:]
	}
	public := slices.Clone(s.PublicEnv)
	for name := range env {
		if carriesScript(name) {
			public = append(public, name)
		}
	}
	invocation := shell.Join(append([]string{"run_script", s.Name}, s.Args...))
	return Command{
		Shell: fmt.Sprintf(`%s; interpret() { exec %s "$@"; }; %s`, loadProgram, shell.Join(s.Interpreter), invocation),
		Env:   env, PublicEnv: public,
		Dir: s.Dir, Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, BecomeUser: s.BecomeUser, PTY: s.PTY, Limits: s.Limits,
	}, nil
}

// The library's own shell programs go in the environment too, so that a command's
// text, which people read in logs and snapshots, is one line that says what it does.
const (
	programVariable = "INHAUL_PROGRAM"
	sourceVariable  = "INHAUL_SOURCE_"
	loadProgram     = `eval "$` + programVariable + `"`
)

// carriesScript reports whether the variable holds a program's text, which is no secret.
func carriesScript(name string) bool {
	return name == programVariable || strings.HasPrefix(name, sourceVariable)
}

func (s Script) validate() error {
	for name := range s.Env {
		if carriesScript(name) {
			return fmt.Errorf("the environment names %s and %s… carry the script itself", programVariable, sourceVariable)
		}
	}
	switch {
	case strings.TrimSpace(s.Source) == "":
		return errors.New("the script is empty")
	case strings.Contains(s.Source, "\x00"):
		return errors.New("the script has a NUL byte: save it as UTF-8, or Upload it if it is a binary")
	case len(s.Source) > maxScript:
		return fmt.Errorf("the script has %d bytes, over the %d that fit in a command: Upload it instead", len(s.Source), maxScript)
	case s.Name == "." || s.Name == ".." || len(s.Name) > 255 || strings.ContainsAny(s.Name, "/\x00"):
		return fmt.Errorf("the script's name %q is not a plain file name", s.Name)
	case len(s.Interpreter) == 0 || s.Interpreter[0] == "":
		return errors.New("the script names an empty interpreter")
	case s.Interpreter[0][0] == '-':
		return fmt.Errorf("the interpreter %q starts with a dash; give it as a path", s.Interpreter[0])
	}
	return nil
}

// interpreterOf reads a #! line. It splits the options into words, which Linux does
// not, so that a line written for any system works; env -S does its own splitting.
func interpreterOf(source string) []string {
	line, _, _ := strings.Cut(source, "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return []string{"/bin/sh"}
	}
	words := strings.Fields(line)
	if len(words) > 1 && strings.HasSuffix(words[0], "/env") && strings.HasPrefix(words[1], "-S") {
		_, rest, _ := strings.Cut(line, words[0])
		return []string{words[0], strings.TrimSpace(rest)}
	}
	return words
}
