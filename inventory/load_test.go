package inventory_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/watchdog"
)

func aliasBomb() string {
	text := []byte("a0: &a0 [x, x]\n")
	for i := range 40 {
		text = fmt.Appendf(text, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return string(text)
}

func nestedGroups(depth int) string {
	var text strings.Builder
	for i := range depth {
		fmt.Fprintf(&text, "[g%d:children]\ng%d\n", i, i+1)
	}
	return text.String() + fmt.Sprintf("[g%d]\n", depth)
}

func TestFaultsGiveFileLineAndCause(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"h.ini", "a\n[my group]", "h.ini:2: a section is written"},
		{"h.ini", "[a:hostz]", `h.ini:1: section "a" has the unknown type`},
		{"h.ini", "a\nb ansible_password=top hunter2", "h.ini:2: word 3 is not name=value"},
		{"h.ini", "a ansible_password='hunter2", "h.ini:1: a quote is not closed"},
		{"h.ini", "a x=1 \\\n y=2", "h.ini:1: the line ends in a backslash"},
		{"h.ini", "[all:vars]\nansible_password hunter2", "h.ini:2: a line of a vars section"},
		{"h.ini", "[a:children]\nb c", "h.ini:2: a line of a children section"},
		{"h.ini", "[a:children]\nz\ny\n[x:vars]", `h.ini:2: group "z" is a child of "a"`},
		{"h.ini", "[a:children]\na", `h.ini:2: group "a" contains itself`},
		{"h.ini", "[a:children]\nall", `h.ini:2: group "all" contains itself`},
		{"h.ini", "[all:vars]\nansible_group_priority=high", "h.ini:2: ansible_group_priority must be"},
		{"h.ini", "\nw[1-3]", "h.ini:2: a range is written [first:last]"},
		{"h.ini", "w[1:999999999]", "h.ini:1: ranges give more than 1000000 hosts"},
		{"h.ini", nestedGroups(101), "h.ini:200: groups are nested more than 100 deep"},
		{"h.ini", "a\nb\x00", "h.ini: NUL byte on line 2"},
		{"h.ini", "all:\n  hosts:", "give it a name that ends in .yml"},
		{"h.py", "#!/usr/bin/python3\nimport json", "make it executable"},
		{"h.toml", "[a.hosts]", "h.toml: TOML"},
		{"hosts", "all:\n  hosts:\n\ta:", "hosts:3: not valid YAML"},
		{"h.yml", "all:\n  vars:\n    ansible_password: *hunter2", "h.yml:3: not valid YAML: an alias has no anchor"},
		{"h.yml", "all:\n  vars:\n    ansible_password: !hunter2 x", "h.yml:3: unknown tag"},
		{"h.yml", "all:\n  vars:\n    x: {{ y }}", "h.yml:3: a key is a mapping: quote"},
		{"h.yml", "all:\n  vars:\n    x: 2023-02-30", "h.yml:3: not a valid date"},
		{"h.yml", "all:\n  vars:\n    x: caf\xe9", "h.yml:3: the text is not UTF-8"},
		{"h.yml", "all:\n  hosts:\n    12:", "h.yml:3: the host name 12 must be in quotes"},
		{"h.yml", "all:\n  hosts:\n    a: hunter2", `h.yml:3: the variables of host "a" must be a mapping`},
		{"h.yml", "a:\n---\nb:", "h.yml:2: a second YAML document"},
		{"h.yml", "- a\n- b", "h.yml:1: an inventory is a mapping of groups, not a list"},
		{"h.yml", "plugin: aws_ec2", "h.yml: inventory plugins are not supported, except for constructed: run `ansible-inventory -i h.yml --list`"},
		{"h.yml", "plugin: constructed\ngroups: [a]", "h.yml:2: groups must be a mapping, not a list"},
		{"h.yml", "plugin: constructed\nkeyed_groups:\n- prefix: a", "h.yml:3: each item of keyed_groups must be a mapping with a key"},
		{"h.yml", "a: &a {children: *a}", "h.yml:1: an alias refers to the value that contains it"},
		{"h.yml", aliasBomb(), "aliases expand to more than 10000000 values"},
		{"h.yml", "a: " + strings.Repeat("[", 600) + strings.Repeat("]", 600), "h.yml:1: values are nested more than 500"},
		{"h.json", "// hosts\n{\n\"a\": {\n\"b\": []}}", "h.json:1: not valid JSON"},
		{"h.yml", "```yaml\nall:\n```", "h.yml:1: not valid YAML: found character that cannot start any token (remove the lines of ```"},
		{"h.yml", "all:\n  vars:\n    a:\u00a01\n    b: 2", "h.yml:4: not valid YAML: mapping values are not allowed in this context (line 3 has a no-break space)"},
		{"h.json", "{\n", "h.json:1: not valid JSON"},
		{"H.YML", "a: {hosts: [b]}", `H.YML:1: hosts of group "a" must be a mapping`},
		{"h.json", "{\n\"a\": [\"h\", 1]}", `h.json:2: hosts of group "a" must be names`},
		{"h.json", `{"_meta": {}}`, "h.json:1: _meta.hostvars must be a mapping"},
		{"h.ini", strings.Repeat("#", 64<<20+1), "h.ini: file is too large"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			inv, err := files{tc.name: tc.text}.load(t, tc.name)
			wantError(t, err, tc.want)
			if _, ok := errors.AsType[*inventory.SourceError](err); !ok || inv != nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v and %#v, want only a SourceError, with no password", inv, err)
			}
		})
	}
}

func TestFaultsOutsideTheSourceFile(t *testing.T) {
	_, err := files{}.load(t, "absent")
	if wantError(t, err, "absent: "); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not match fs.ErrNotExist", err)
	}
	_, err = files{"d/README.md": ""}.load(t, "d")
	wantError(t, err, "d: the directory holds no inventory file")
	_, err = files{strings.Repeat("d/", 40) + "h": "a"}.load(t, "d")
	wantError(t, err, "nested more than 32 deep")
	_, err = files{"h": "a", "host_vars/a.yml": "x=1"}.load(t, "h")
	wantError(t, err, "host_vars/a.yml:1: the file holds text")
	_, err = files{"h": "a", "group_vars/all/x.yml": "a: 1\nb: c: d"}.load(t, "h")
	wantError(t, err, "group_vars/all/x.yml:2: not valid YAML")
	_, err = files{}.load(t, "w[1-,")
	wantError(t, err, "host list: ", "bracket")
}

func TestBadOptionsAreNamed(t *testing.T) {
	for name, opt := range map[string]inventory.Option{
		"WithTimeout":       inventory.WithTimeout(-1),
		"WithVaultPassword": inventory.WithVaultPassword(inventory.Secret{}),
		"WithDefaults":      inventory.WithDefaults(inventory.Host{Port: -1}),
	} {
		_, err := files{"h": "a"}.load(t, "h", opt)
		wantError(t, err, name)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16With := func(order binary.AppendByteOrder) func(string) string {
		return func(text string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
				data = order.AppendUint16(data, unit)
			}
			return string(data)
		}
	}
	clean := files{
		"d/a.ini":            "# hosts\n[web]\nw1 city=Malmö\n[web:vars]\nn=1\n",
		"d/b":                "# hosts\nweb:\n  hosts:\n    w2: {city: Malmö}\n",
		"d/c.json":           "{\n\t\"web\": [\"w3\"]\n}\n",
		"d/host_vars/w3.yml": "# w3\ncity: Malmö\n",
	}
	for name, save := range map[string]func(string) string{
		"BOM":             func(s string) string { return "\ufeff" + s },
		"joined by copy":  func(s string) string { return "\ufeff\r\n\ufeff" + s + "\x1a" },
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"trailing blanks": strings.NewReplacer("\n", " \t \n").Replace,
		"blank lines":     strings.NewReplacer("\n", "\n\t\n").Replace,
		"no last newline": strings.TrimSpace,
		"UTF-16LE":        utf16With(binary.LittleEndian),
		"UTF-16BE":        utf16With(binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			saved := files{}
			for file, text := range clean {
				saved[file] = save(text)
			}
			inv := saved.mustLoad(t, "d")
			equal(t, "hosts", names(inv.Hosts()), []string{"w1", "w2", "w3"})
			for _, h := range inv.Hosts() {
				equal(t, h.Name, toJSON(t, h.Vars()), `{"city":"Malmö","n":1}`)
			}
		})
	}
}

func TestLaterSourcesWin(t *testing.T) {
	fsys := files{
		"a/hosts": "[web]\nw x=a", "a/group_vars/web": "y: a\nz: a",
		"b/hosts": "w x=b", "b/group_vars/all": "y: b", "b/group_vars/web": "z: b",
		"play/host_vars/w": "p: '{{ playbook_dir }} {{ inventory_dir }}'",
	}.fs()
	inv, err := inventory.Load(t.Context(), []string{"a/hosts", "./b/", "n[1-2]:2200,me@m:22"},
		inventory.WithFS(fsys), inventory.WithPlaybookDir("play"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]any{"x": "b", "y": "a", "z": "b", "p": "play a"} {
		got, _ := host(t, inv, "w").Var(name)
		equal(t, name, got, want)
	}
	equal(t, "n2", host(t, inv, "n2").Bare(), inventory.Host{Name: "n2", Port: 2200})
	equal(t, "m", host(t, inv, "me@m:22").Bare(), inventory.Host{Name: "me@m:22", Address: "m", User: "me", Port: 22})
}

func TestAHostNameIsNeverAPath(t *testing.T) {
	inv := files{"d/h": "../x", "d/host_vars/other": "", "d/x.yml": "stolen: 1"}.mustLoad(t, "d/h")
	equal(t, "variables", host(t, inv, "../x").Vars(), map[string]any{})
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"w[3:1] x=1":                    `h:1: the range in "w[3:1]" gives no hosts`,
		"[a]\nansible_user=x":           "h:2: a host's name has = in it",
		"a\u200b":                       "h:1: a host's name has an invisible character",
		"a:\n  vars:\n    x:\u00a01":    "h:2: a variable's name has an invisible character",
		"[all:vars]\nx=a # b":           "h:2: the text after # is part of the value",
		"# nothing":                     "h: the file is empty",
		"a ansible_sudo_chdir=/":        "h:1: ansible_sudo_chdir is not supported",
		"[db]\ndb":                      `"db" names both a host and a group`,
		"a:\n  host:\n    x:":           `h:2: skipped "host" in group "a"`,
		"a:\n  hosts:\n    x:\n    x:":  "h:4: this key is repeated",
		strings.Repeat("w[3:1]\n", 150): "and 50 more warnings",
	} {
		got := files{"h": text}.mustLoad(t, "h").Warnings()
		if len(got) == 0 || !strings.HasPrefix(got[len(got)-1], want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFaultyJSONThatIsYAMLLoadsWithAWarning(t *testing.T) {
	inv := files{"h.json": "{\"_meta\": {\"hostvars\": {}},\n\"web\": [\"w\",]}"}.mustLoad(t, "h.json")
	equal(t, "hosts", names(inv.Hosts()), []string{"w"})
	equal(t, "warnings", inv.Warnings(), []string{"h.json:2: not valid JSON, so it was read as YAML"})
}

// stuckFS blocks like a dead mount, until it is closed.
type stuckFS chan struct{}

func (s stuckFS) Open(string) (fs.File, error) {
	<-s
	return nil, fs.ErrClosed
}

func TestLoadReturnsFromADeadFileSystem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := make(stuckFS)
		defer close(fsys)
		start := time.Now()
		w := watchdog.New()
		_, err := inventory.Load(t.Context(), []string{"mnt/hosts"},
			inventory.WithFS(fsys), inventory.WithTimeout(time.Minute), inventory.WithWatchdog(w))
		if wantError(t, err, "mnt/hosts", "WithTimeout"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v is not a timeout", err)
		}
		equal(t, "time taken", time.Since(start), time.Minute+2*time.Second)
		if ops := w.Snapshot(); len(ops) != 1 || ops[0].Phase != "mnt/hosts" || !ops[0].Abandoned {
			t.Errorf("the watchdog lists %+v", ops)
		}
	})
}
