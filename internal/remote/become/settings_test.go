package become

import (
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

func TestBadSettingsAreRefused(t *testing.T) {
	for _, c := range []struct {
		become inventory.Become
		want   string
	}{
		{inventory.Become{Password: inventory.NewSecret("a\nb")}, "password has a line break"},
		{inventory.Become{Method: "pbrun"}, `"pbrun" is none of`},
		{inventory.Become{Program: " "}, "program is blank"},
		{inventory.Become{Program: "'sudo"}, "become program has"},
		{inventory.Become{Flags: "-H\n-i"}, "become flags has"},
		{inventory.Become{Command: "pbrun -u %u"}, `a Method name of its own, not "sudo"`},
		{inventory.Become{Method: "pbrun", Command: "pbrun -u %u", Flags: "-x"}, "excludes Program and Flags"},
		{inventory.Become{Method: "pbrun", Command: "pbrun"}, "has no %u"},
		{inventory.Become{Method: "pbrun", Command: "pbrun %%u"}, "has no %u"},
		{inventory.Become{Method: "su", User: "-l"}, "starts with a dash"},
		{inventory.Become{Method: "sudosu", User: "-l"}, "starts with a dash"},
	} {
		c.become.Enabled = true
		if _, err := Resolve(c.become, transport.Command{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v, want %q", c.become, err, c.want)
		}
	}
	if _, err := Resolve(inventory.Become{Enabled: true}, transport.Command{Raw: true}); err == nil {
		t.Error("a Raw command may become another user")
	}
}

func TestSettingsGiveTheirLines(t *testing.T) {
	password := inventory.NewSecret("secret")
	for _, c := range []struct {
		become inventory.Become
		want   string // how the first attempt starts
		prompt Prompt
	}{
		{inventory.Become{}, `sudo -H -n -u app -- /bin/sh -c `, NoPrompt},
		{inventory.Become{Password: password}, `sudo -H -S -p "$0:password" -u app -- /bin/sh -c `, TaggedPrompt},
		{inventory.Become{Password: password, Flags: "-Hn -n --non-interactive"}, `sudo -H -S -p "$0:password" -u app -- `, TaggedPrompt},
		{inventory.Become{Program: "'/my bin/sudo'"}, `'/my bin/sudo' -H -n -u app -- `, NoPrompt},
		{inventory.Become{Method: "sudosu"}, `sudo -n su - app`, NoPrompt},
		{inventory.Become{Program: "sudo su -"}, `sudo -n su - app`, NoPrompt},
		{inventory.Become{Method: "su", Flags: "-l"}, `su -l -- app -c `, OwnPrompt},
		{inventory.Become{Method: "doas", Password: password}, `doas -n -u app -- /bin/sh -c `, NoPrompt},
		{inventory.Become{Method: "runuser"}, `runuser -u app -- /bin/sh -c `, NoPrompt},
		{inventory.Become{Method: "pbrun", Command: "pbrun -u %u 'a %%u'"}, `pbrun -u app 'a %u' /bin/sh -c `, OwnPrompt},
	} {
		b, err := Resolve(c.become, transport.Command{BecomeUser: "app"})
		if err != nil {
			t.Fatal(err)
		}
		if got := Attempts(b, "true")[0]; !strings.HasPrefix(got.Command, c.want) || got.Prompt != c.prompt {
			t.Errorf("%+v gave %s with prompt %d, want %s with %d", c.become, got.Command, got.Prompt, c.want, c.prompt)
		}
	}
}

// Settings that are accepted name the user in every attempt, and the password in none.
func FuzzBecomeSettings(f *testing.F) {
	f.Add("sudo", "", "-H -S -n", "")
	f.Add("su", "/bin/su", "'-l'", "")
	f.Add("sudo", "sudo su -", "", "")
	f.Add("pbrun", "", "", `pbrun -u "%u" 100%%`)
	f.Fuzz(func(t *testing.T, method, program, flags, command string) {
		const user, password = "the0user", "the0password"
		settings := inventory.Become{Method: method, Program: program, Flags: flags, Command: command, Password: inventory.NewSecret(password)}
		b, err := Resolve(settings, transport.Command{BecomeUser: user})
		if err != nil || strings.Contains(program+flags+command, "the0") {
			return
		}
		attempts := Attempts(b, "true")
		if len(attempts) == 0 || slices.ContainsFunc(attempts, func(a Attempt) bool {
			return !strings.Contains(a.Command, user) || strings.Contains(a.Command+a.Hint, password)
		}) {
			t.Errorf("%+v gave %+v", settings, attempts)
		}
	})
}
