package inventory_test

import (
	"strings"
	"testing"
)

func TestMistakesAreWarnedOf(t *testing.T) {
	const skipped = ": skipped: the name must end in .yml"
	for _, c := range []struct{ file, text, want string }{
		{"h", "w a=1\u00a0ansible_password=hunter2", "h:1: the line has a no-break space"},
		{"h", "all: {hosts: w}\n\u00a0web:", "h:2: a group's name has an invisible character"},
		{"h", "w city=Malm\xf6", "h:1: a value is not in UTF-8"},
		{"h", "w\n[all:vars]\ncity=Malm\xf6", "h:3: a value is not in UTF-8"},
		{"h", `w ansible_private_key_file=C:\keys\id`, "h:1: the backslashes of a Windows path"},
		{"h", "w Ansible_Password=hunter2", "h:1: a variable's name has capitals"},
		{"h", "w ansible_password=“hunter2”", "h:1: a setting starts with a curly quote"},
		{"host_vars/w.yml", "a: 1\nansible_user: ‘me’", "host_vars/w.yml:2: a setting starts with a curly quote"},
		{"group_vars/all.YML", "a: 1", "group_vars/all.YML" + skipped},
		{"group_vars/all.yml.txt", "a: 1", "group_vars/all.yml.txt" + skipped},
		{"group_vars/all/main.Yaml", "a: 1", "group_vars/all/main.Yaml" + skipped},
		{"host_vars/w.txt", "a: 1", "host_vars/w.txt" + skipped},
	} {
		f := files{"h": "w"}
		f[c.file] = c.text
		got := f.mustLoad(t, "h").Warnings()
		if len(got) != 1 || !strings.HasPrefix(got[0], c.want) || strings.Contains(got[0], "hunter2") {
			t.Errorf("%s with %q: got %q, want %q", c.file, c.text, got, c.want)
		}
	}
}

func TestWhatOnlyResemblesAMistakeIsNotWarnedOf(t *testing.T) {
	inv := files{
		"h":                      "# caf\xe9\nw city=Malmö motto=“hi” Name=x ansible_private_key_file=C:/keys/id p=C:\\\\keys\nv.JSON",
		"group_vars/README.txt":  "notes",
		"group_vars/all/old.bak": "a: 1",
		"host_vars/v.JSON":       "a: 1",
	}.mustLoad(t, "h")
	equal(t, "warnings", len(inv.Warnings()), 0)
}
